import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.runtime.state.KeyGroupRangeAssignment;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.source.legacy.RichParallelSourceFunction;
import org.apache.flink.util.Collector;

/** A job that visits keys with large values when it is told to. `src/large_state.rs` defines the work. */
final class LargeState {
    private static final TypeInformation<byte[]> BYTES = PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO;
    private static final long POLL_MS = 20;
    private static final int SPLITS = 2;
    /** Tells the sinks of one process apart, also over restarts. */
    private static final AtomicLong SINKS = new AtomicLong();

    static void build(StreamExecutionEnvironment env, String[] args) {
        int words = Integer.parseInt(args[2]);
        env.addSource(new Steps(Long.parseLong(args[1]), args[3]))
            .keyBy(key -> key, Types.LONG)
            .flatMap(new Visit(words))
            .sinkTo(new Reporter());
    }

    private static long noise(long seed, long index) {
        long mixed = seed * 0x9E3779B97F4A7C15L + index + 1;
        mixed = (mixed ^ (mixed >>> 32)) * 0xD6E8FEB86659FD93L;
        mixed = (mixed ^ (mixed >>> 32)) * 0xD6E8FEB86659FD93L;
        return mixed ^ (mixed >>> 32);
    }

    private static long spread(long number, long keys) {
        return number % keys * 2_654_435_761L % keys;
    }

    private static long zipfRank(long number, long keys) {
        for (long draws = 0; ; ) {
            long power = 1L << ((noise(number, ++draws) >>> 1) % (64 - Long.numberOfLeadingZeros(keys)));
            long rank = power + (noise(number, ++draws) >>> 1) % power;
            if (rank <= keys && (noise(number, ++draws) >>> 1) % rank < power) {
                return rank;
            }
        }
    }

    /** An account is the number of visits, and then the payload. Bytes are what Flink serializes fastest. */
    private static byte[] orNew(byte[] account, long key, int words) {
        if (account != null) {
            return account;
        }
        ByteBuffer fresh = ByteBuffer.allocate(8 + 8 * words).putLong(0);
        for (int index = 0; index < words; index++) {
            fresh.putLong(noise(key, index));
        }
        return fresh.array();
    }

    private static long visit(byte[] account, int words) {
        ByteBuffer buffer = ByteBuffer.wrap(account);
        long visits = buffer.getLong(0) + 1;
        buffer.putLong(0, visits);
        return visits + buffer.getLong(8 + 8 * (int) (visits % words));
    }

    private static final class Visit extends RichFlatMapFunction<Long, Tuple2<Long, Long>> {
        private final int words;
        private transient ValueState<byte[]> state;

        Visit(int words) {
            this.words = words;
        }

        @Override
        public void open(OpenContext context) {
            state = getRuntimeContext().getState(new ValueStateDescriptor<>("account", BYTES));
        }

        @Override
        public void flatMap(Long key, Collector<Tuple2<Long, Long>> out) throws Exception {
            byte[] account = orNew(state.value(), key, words);
            out.collect(Tuple2.of(key, visit(account, words)));
            state.update(account);
        }
    }

    /** It stores no position, since checkpoints and faults come only between steps. */
    private static final class Steps extends RichParallelSourceFunction<Long> {
        private final long keys;
        private final String folder;
        private volatile boolean cancelled;

        Steps(long keys, String folder) {
            this.keys = keys;
            this.folder = folder;
        }

        @Override
        public void run(SourceContext<Long> out) throws Exception {
            int subtask = getRuntimeContext().getTaskInfo().getIndexOfThisSubtask();
            int subtasks = getRuntimeContext().getTaskInfo().getNumberOfParallelSubtasks();
            ObjectMapper json = new ObjectMapper();
            for (Path file = Path.of(folder, "step-" + subtask); !cancelled; Thread.sleep(POLL_MS)) {
                if (!file.toFile().exists()) {
                    continue;
                }
                JsonNode step = json.readTree(file.toFile());
                Files.delete(file);
                String pattern = step.get("pattern").asText();
                long start = step.at("/numbers/start").asLong();
                long end = step.at("/numbers/end").asLong();
                synchronized (out.getCheckpointLock()) {
                    if (pattern.equals("Load")) {
                        load(out, subtask, subtasks);
                        continue;
                    }
                    for (long number = start + subtask; number < end && !cancelled; number += SPLITS) {
                        out.collect(switch (pattern) {
                            case "Uniform" -> (noise(number, 0) >>> 1) % keys;
                            case "Zipf" -> spread(zipfRank(number, keys), keys);
                            default -> throw new IllegalArgumentException(pattern);
                        });
                    }
                }
            }
        }

        /** In the backend's own order, so that it has nothing to compact, and starts at its best. */
        private void load(SourceContext<Long> out, int subtask, int subtasks) {
            int groups = getRuntimeContext().getTaskInfo().getMaxNumberOfParallelSubtasks();
            for (int group : KeyGroupRangeAssignment.computeKeyGroupRangeForOperatorIndex(groups, subtasks, subtask)) {
                for (long key = 0; key < keys && !cancelled; key++) {
                    if (KeyGroupRangeAssignment.computeKeyGroupForKeyHash(Long.hashCode(key), groups) == group) {
                        out.collect(key);
                    }
                }
            }
        }

        @Override
        public void cancel() {
            cancelled = true;
        }
    }

    /** Keeps a tally, which a thread of its own prints whenever it has changed. */
    private static final class Reporter implements Sink<Tuple2<Long, Long>> {
        @Override
        public SinkWriter<Tuple2<Long, Long>> createWriter(WriterInitContext context) {
            long id = SINKS.incrementAndGet();
            Tally.Totals totals = new Tally.Totals();
            AtomicLong count = new AtomicLong();
            Thread printer = new Thread(() -> {
                try {
                    for (long printed = 0; ; Thread.sleep(POLL_MS)) {
                        if (count.get() != printed) {
                            printed = count.get();
                            System.out.println(
                                "PROGRESS " + id + " " + printed + " " + Long.toUnsignedString(totals.sum));
                        }
                    }
                } catch (InterruptedException closed) {
                    // The task has ended.
                }
            });
            printer.start();
            return new SinkWriter<>() {
                @Override
                public void write(Tuple2<Long, Long> pair, Context context) {
                    if (totals.count == 0) {
                        System.out.println("FIRST OUTPUT");
                    }
                    totals.add(pair.f0, pair.f1);
                    count.setRelease(totals.count);
                }

                @Override
                public void flush(boolean endOfInput) {}

                @Override
                public void close() {
                    printer.interrupt();
                }
            };
        }
    }
}
