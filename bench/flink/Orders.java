import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.KafkaSourceBuilder;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectReader;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectWriter;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;

/** From Kafka to Kafka, exactly once. `src/orders.rs` defines the work. */
public final class Orders {
    private static final String SERVERS = "127.0.0.1:9092";
    private static final ObjectReader READER = new ObjectMapper().readerFor(Order.class);
    private static final ObjectWriter WRITER = new ObjectMapper().writerFor(Total.class);
    private static int runs;

    public static final class Order {
        public long id;
        public long customer;
        public long placed;
        public String email;
        public boolean is_gift;
        public Address address;
        public Item[] items;
        public String note;
    }

    public static final class Address {
        public String street;
        public String city;
        public int postcode;
        public String country;
    }

    public static final class Item {
        public long product;
        public String title;
        public long quantity;
        public long cents;
    }

    public static final class Total {
        public long customer;
        public long orders;
        public long cents;
        public long latest;
    }

    static void build(StreamExecutionEnvironment env, String[] args) {
        KafkaSourceBuilder<Order> source = KafkaSource.<Order>builder()
            .setBootstrapServers(SERVERS)
            .setTopics(args[1])
            .setGroupId("flink")
            .setProperty("isolation.level", "read_committed")
            .setProperty("max.poll.records", "5000")
            .setProperty("receive.buffer.bytes", "-1")
            .setProperty("register.consumer.metrics", "false")
            .setValueOnlyDeserializer(new Parser());
        if (Boolean.parseBoolean(args[4])) {
            source.setBounded(OffsetsInitializer.latest());
        }
        String output = args[2] + "-" + runs++;
        KafkaSink<Total> sink = KafkaSink.<Total>builder()
            .setBootstrapServers(SERVERS)
            .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
            .setTransactionalIdPrefix(output)
            .setProperty("transaction.timeout.ms", "600000")
            .setProperty("batch.size", "262144")
            .setProperty("register.producer.metrics", "false")
            .setRecordSerializer(KafkaRecordSerializationSchema.<Total>builder()
                .setTopic(output)
                .setKeySerializationSchema(new KeyWriter())
                .setValueSerializationSchema(new JsonWriter())
                .build())
            .build();
        WatermarkStrategy<Order> watermarks =
            WatermarkStrategy.<Order>forMonotonousTimestamps().withTimestampAssigner((order, none) -> order.placed);
        env.fromSource(source.build(), watermarks, "orders")
            .map(Orders::totalOf)
            .keyBy(total -> total.customer, Types.LONG)
            .window(TumblingEventTimeWindows.of(Duration.ofMillis(Long.parseLong(args[3]))))
            .reduce(Orders::sumOf)
            .sinkTo(sink);
    }

    private static Total totalOf(Order order) {
        Total total = new Total();
        total.customer = order.customer;
        total.orders = 1;
        total.latest = order.placed;
        for (Item item : order.items) {
            total.cents += item.quantity * item.cents;
        }
        return total;
    }

    /** A new object, since those that come in are reused. */
    private static Total sumOf(Total first, Total second) {
        Total total = new Total();
        total.customer = first.customer;
        total.orders = first.orders + second.orders;
        total.cents = first.cents + second.cents;
        total.latest = Math.max(first.latest, second.latest);
        return total;
    }

    private static final class KeyWriter implements SerializationSchema<Total> {
        @Override
        public byte[] serialize(Total total) {
            return Long.toString(total.customer).getBytes(StandardCharsets.UTF_8);
        }
    }

    private static final class JsonWriter implements SerializationSchema<Total> {
        @Override
        public byte[] serialize(Total total) {
            try {
                return WRITER.writeValueAsBytes(total);
            } catch (IOException cause) {
                throw new UncheckedIOException(cause);
            }
        }
    }

    private static final class Parser extends AbstractDeserializationSchema<Order> {
        @Override
        public Order deserialize(byte[] message) throws IOException {
            return READER.readValue(message);
        }
    }
}
