import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.DriverManager;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Properties;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** Debezium with its default forms of values. Argument: the server's address. */
public final class Record {
    private Record() {}

    public static void main(String[] args) throws Exception {
        Properties properties = new Properties();
        properties.setProperty("name", "recorder");
        properties.setProperty("connector.class", "io.debezium.connector.postgresql.PostgresConnector");
        properties.setProperty("offset.storage", "org.apache.kafka.connect.storage.MemoryOffsetBackingStore");
        properties.setProperty("database.hostname", args[0]);
        properties.setProperty("database.user", "riffle");
        properties.setProperty("database.password", "secret");
        properties.setProperty("database.dbname", "postgres");
        properties.setProperty("plugin.name", "pgoutput");
        properties.setProperty("topic.prefix", "shop");
        properties.setProperty("key.converter.schemas.enable", "false");

        var events = new LinkedBlockingQueue<ChangeEvent<String, String>>();
        Thread engine = new Thread(DebeziumEngine.create(Json.class).using(properties).notifying(events::add).build());
        engine.setDaemon(true);
        engine.start();
        List<String> lines = new ArrayList<>();
        while (true) {
            var event = Objects.requireNonNull(events.poll(1, TimeUnit.MINUTES), "Debezium is silent");
            String table = event.destination().replace("shop.public.", "");
            if (table.equals("the_end")) {
                break;
            }
            // The snapshot has been taken.
            if (lines.isEmpty()) {
                try (var connection = DriverManager.getConnection("jdbc:postgresql://" + args[0] + "/postgres", "riffle", "secret")) {
                    connection.createStatement().execute(Files.readString(Path.of("changes.sql")));
                }
            }
            lines.add(table + "\t" + event.key() + "\t" + Objects.toString(event.value(), ""));
        }
        Files.write(Path.of("events.txt"), lines);
        System.exit(0);
    }
}
