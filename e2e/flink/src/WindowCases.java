import static java.time.Duration.ofMillis;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.function.Function;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.datastream.WindowedStream;
import org.apache.flink.streaming.api.functions.windowing.ProcessWindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.WindowAssigner;
import org.apache.flink.streaming.api.windowing.triggers.ContinuousEventTimeTrigger;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.streaming.api.windowing.windows.Window;
import org.apache.flink.util.Collector;
import org.apache.flink.util.OutputTag;

/** Each kind of window with reduce, aggregate and process. A result lists the ids of its events. */
final class WindowCases {
    private static final OutputTag<Ids> LATE = new OutputTag<>("late") {};

    static void define(Function<String, Case> cases) {
        timeWindows(cases, "tumbling", TumblingEventTimeWindows.of(ofMillis(20)));
        timeWindows(cases, "tumbling-offset", TumblingEventTimeWindows.of(ofMillis(20), ofMillis(7)));
        timeWindows(cases, "tumbling-negative-offset", TumblingEventTimeWindows.of(ofMillis(20), ofMillis(-7)));
        timeWindows(cases, "sliding", SlidingEventTimeWindows.of(ofMillis(40), ofMillis(20)));
        timeWindows(cases, "sliding-uneven-offset", SlidingEventTimeWindows.of(ofMillis(50), ofMillis(20), ofMillis(7)));
        timeWindows(cases, "sliding-with-gaps", SlidingEventTimeWindows.of(ofMillis(10), ofMillis(20)));
        timeWindows(cases, "session", EventTimeSessionWindows.withGap(ofMillis(10)));

        earlyFirings(cases.apply("tumbling-early"), TumblingEventTimeWindows.of(ofMillis(60)));
        earlyFirings(cases.apply("sliding-early"), SlidingEventTimeWindows.of(ofMillis(50), ofMillis(20)));

        Case tumbling = cases.apply("count");
        record(tumbling, keyed(tumbling).countWindow(3), false);
        Case sliding = cases.apply("count-sliding");
        record(sliding, keyed(sliding).countWindow(5, 2), false);
    }

    /** A reduce without a window. */
    static void defineReduce(Case each) {
        each.record("reduce", keyed(each).reduce(Ids::plus).map(ids -> ids.show(false)));
    }

    private static void timeWindows(Function<String, Case> cases, String name, WindowAssigner<Object, TimeWindow> windows) {
        for (int lateness : new int[] {0, 15}) {
            Case each = cases.apply(lateness == 0 ? name : name + "-lateness");
            var windowed = keyed(each).window(windows).allowedLateness(ofMillis(lateness)).sideOutputLateData(LATE);
            // The order in which sessions merge is not specified.
            var processed = record(each, windowed, windows instanceof EventTimeSessionWindows);
            each.record("late", processed.getSideOutput(LATE).map(ids -> ids.show(false)));
        }
    }

    private static void earlyFirings(Case each, WindowAssigner<Object, TimeWindow> windows) {
        var windowed = keyed(each).window(windows).trigger(ContinuousEventTimeTrigger.of(ofMillis(7)));
        each.record("process", windowed.allowedLateness(ofMillis(15)).process(new Describe<>(false), Types.STRING));
    }

    private static KeyedStream<Ids, String> keyed(Case each) {
        return each.events.map(event -> new Ids(event.key(), Integer.toString(event.id()))).keyBy(Ids::key);
    }

    private static <W extends Window> SingleOutputStreamOperator<String> record(
            Case each, WindowedStream<Ids, String, W> windowed, boolean sort) {
        each.record("reduce", windowed.reduce(Ids::plus).map(ids -> ids.show(sort)));
        each.record("aggregate", windowed.aggregate(new Concatenate()).map(ids -> ids.show(sort)));
        var processed = windowed.process(new Describe<W>(sort), Types.STRING);
        each.record("process", processed);
        return processed;
    }

    /** Event ids, separated by commas. */
    public record Ids(String key, String ids) {
        static final Ids NONE = new Ids("", "");

        Ids plus(Ids other) {
            return ids.isEmpty() ? other : new Ids(key, ids + "," + other.ids);
        }

        String show(boolean sort) {
            List<String> list = new ArrayList<>(List.of(ids.split(",")));
            if (sort) {
                list.sort(Comparator.comparing(Integer::valueOf));
            }
            return key + " " + String.join(",", list);
        }
    }

    private static final class Concatenate implements AggregateFunction<Ids, Ids, Ids> {
        @Override
        public Ids createAccumulator() {
            return Ids.NONE;
        }

        @Override
        public Ids add(Ids next, Ids all) {
            return all.plus(next);
        }

        @Override
        public Ids merge(Ids some, Ids others) {
            return some.plus(others);
        }

        @Override
        public Ids getResult(Ids all) {
            return all;
        }
    }

    private static final class Describe<W extends Window> extends ProcessWindowFunction<Ids, String, String, W> {
        private final boolean sort;

        Describe(boolean sort) {
            this.sort = sort;
        }

        @Override
        public void process(String key, Context context, Iterable<Ids> records, Collector<String> out) {
            Ids all = Ids.NONE;
            for (Ids record : records) {
                all = all.plus(record);
            }
            String when = context.window() instanceof TimeWindow window
                    ? " in %d..%d at %s".formatted(window.getStart(), window.getEnd(), Case.time(context.currentWatermark()))
                    : "";
            out.collect(all.show(sort) + when);
        }
    }
}
