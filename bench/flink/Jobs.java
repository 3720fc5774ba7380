import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.serialization.SimpleStringEncoder;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.TextLineInputFormat;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.filesystem.rollingpolicies.OnCheckpointRollingPolicy;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.util.Collector;

/** Flink's side of the benchmark. A job that ends is run again and again, in JVMs that stay warm. */
public final class Jobs {
    static final TypeInformation<Tuple2<Long, Long>> PAIR = Types.TUPLE(Types.LONG, Types.LONG);
    private static final long SUM_KEYS = 1_000_000;
    static final long WINDOW_KEYS = 10_000;
    private static final long EVENTS_PER_MS = 2000;

    public static void main(String[] args) throws Exception {
        while (true) {
            StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
            switch (args[0]) {
                case "chain" -> chain(env, Long.parseLong(args[1]));
                case "sum" -> sum(env, Long.parseLong(args[1]));
                case "window" -> window(env, Long.parseLong(args[1]));
                case "words", "inline-words" -> words(env, args[1]);
                case "sql" -> Query.build(env, args[1], args[2]);
                case "orders" -> Orders.build(env, args);
                case "replay" -> Replay.build(env, args);
                case "busy" -> busy(env, Long.parseLong(args[1]), args[4]);
                case "steady" -> Steady.build(env, args);
                case "large-state" -> LargeState.build(env, args);
                default -> throw new IllegalArgumentException(args[0]);
            }
            // In application mode, execute() does not wait.
            env.executeAsync(args[0]).getJobExecutionResult().get();
        }
    }

    static long scramble(long number) {
        long product = number * 0x9E3779B97F4A7C15L;
        return ((product ^ (product >>> 32)) * 0x9E3779B97F4A7C15L) >>> 33;
    }

    private static void chain(StreamExecutionEnvironment env, long records) {
        env.fromSequence(0, records - 1)
            .map(Jobs::scramble)
            .filter(number -> number % 4 != 0)
            .sinkTo(new Tally<>((number, tally) -> tally.add(0, number)));
    }

    private static void sum(StreamExecutionEnvironment env, long records) {
        env.fromSequence(0, records - 1)
            .map(number -> {
                long key = scramble(number) % SUM_KEYS;
                return Tuple2.of(key, key % 7 + 1);
            }, PAIR)
            .keyBy(pair -> pair.f0, Types.LONG)
            .map(new RunningSum<>(), PAIR)
            .sinkTo(new Tally<>((pair, tally) -> tally.add(pair.f0, pair.f1)));
    }

    private static void window(StreamExecutionEnvironment env, long records) {
        long half = records / 2;
        TypeInformation<Tuple3<Long, Long, Long>> triple = Types.TUPLE(Types.LONG, Types.LONG, Types.LONG);
        env.fromSequence(0, records - 1)
            // Each subtask has one half of the range. This gives them the even and the odd numbers, as in Riffle.
            .map(number -> number < half ? 2 * number : 2 * (number - half) + 1)
            .assignTimestampsAndWatermarks(WatermarkStrategy.<Long>forMonotonousTimestamps()
                .withTimestampAssigner((number, none) -> number / EVENTS_PER_MS))
            .map(number -> Tuple3.of(scramble(number) % WINDOW_KEYS, 1L, number % 100), triple)
            .keyBy(event -> event.f0, Types.LONG)
            .window(TumblingEventTimeWindows.of(Duration.ofSeconds(1)))
            .reduce((total, event) -> Tuple3.of(total.f0, total.f1 + event.f1, total.f2 + event.f2))
            .sinkTo(new Tally<>((total, tally) -> tally.add(total.f0, total.f1 * total.f2)));
    }

    private static void words(StreamExecutionEnvironment env, String input) {
        FileSource<String> lines = FileSource.forRecordStreamFormat(new TextLineInputFormat(), new Path(input)).build();
        TypeInformation<Tuple2<String, Long>> counted = Types.TUPLE(Types.STRING, Types.LONG);
        env.fromSource(lines, WatermarkStrategy.noWatermarks(), "lines")
            .flatMap((String line, Collector<Tuple2<String, Long>> out) -> {
                for (String word : line.split(" ")) {
                    out.collect(Tuple2.of(word, 1L));
                }
            }, counted)
            .keyBy(pair -> pair.f0, Types.STRING)
            .map(new RunningSum<>(), counted)
            .sinkTo(new Tally<>((pair, tally) -> tally.add(pair.f0.length() * 256L + pair.f0.charAt(0), pair.f1)));
    }

    private static void busy(StreamExecutionEnvironment env, long millis, String output) {
        env.fromSequence(0, Long.MAX_VALUE / 2)
            .keyBy(number -> number % 1000, Types.LONG)
            .map(number -> {
                Thread.sleep(millis);
                return number;
            })
            .sinkTo(FileSink.<Long>forRowFormat(new Path(output), new SimpleStringEncoder<>())
                .withRollingPolicy(OnCheckpointRollingPolicy.build())
                .build());
    }

    /** Replaces a pair's amount by the sum so far of its key. */
    private static final class RunningSum<K> extends RichMapFunction<Tuple2<K, Long>, Tuple2<K, Long>> {
        private transient ValueState<Long> sum;

        @Override
        public void open(OpenContext context) {
            sum = getRuntimeContext().getState(new ValueStateDescriptor<>("sum", Types.LONG));
        }

        @Override
        public Tuple2<K, Long> map(Tuple2<K, Long> pair) throws Exception {
            Long before = sum.value();
            if (before != null) {
                pair.f1 += before;
            }
            sum.update(pair.f1);
            return pair;
        }
    }
}
