import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.util.ratelimit.RateLimiterStrategy;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.connector.datagen.source.DataGeneratorSource;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** A keyed job that ends, and tells how many records its two operators have processed, repeated ones included. */
final class Replay {
    private static final long REPORT_EVERY = 10;

    static void build(StreamExecutionEnvironment env, String[] args) {
        DataGeneratorSource<Long> numbers = new DataGeneratorSource<>(
            number -> number, Long.parseLong(args[1]), RateLimiterStrategy.perSecond(Long.parseLong(args[2])), Types.LONG);
        env.fromSource(numbers, WatermarkStrategy.noWatermarks(), "numbers")
            .map(new Read())
            .keyBy(number -> Jobs.scramble(number) % Jobs.WINDOW_KEYS, Types.LONG)
            .process(new SumAtEnd(), Jobs.PAIR)
            .sinkTo(new Tally<>((pair, tally) -> tally.add(pair.f0, pair.f1)));
    }

    private static void report(long seen) {
        if (seen % REPORT_EVERY == 0) {
            System.out.println("PROGRESS");
        }
    }

    private static final class Read implements MapFunction<Long, Long> {
        private long seen;

        @Override
        public Long map(Long number) {
            report(++seen);
            return number;
        }
    }

    private static final class SumAtEnd extends KeyedProcessFunction<Long, Long, Tuple2<Long, Long>> {
        private transient ValueState<Long> sum;
        private long seen;

        @Override
        public void open(OpenContext context) {
            sum = getRuntimeContext().getState(new ValueStateDescriptor<>("sum", Types.LONG));
        }

        @Override
        public void processElement(Long number, Context context, Collector<Tuple2<Long, Long>> out) throws Exception {
            report(++seen);
            Long before = sum.value();
            sum.update(before == null ? number : before + number);
            context.timerService().registerEventTimeTimer(Long.MAX_VALUE - 1);
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<Tuple2<Long, Long>> out) throws Exception {
            out.collect(Tuple2.of(context.getCurrentKey(), sum.value()));
        }
    }
}
