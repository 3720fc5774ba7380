import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import org.apache.flink.api.common.functions.util.ListCollector;
import org.apache.flink.formats.avro.AvroFormatOptions.AvroEncoding;
import org.apache.flink.formats.avro.AvroRowDataSerializationSchema;
import org.apache.flink.formats.avro.typeutils.AvroSchemaConverter;
import org.apache.flink.formats.common.TimestampFormat;
import org.apache.flink.formats.json.JsonRowDataDeserializationSchema;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.logical.utils.LogicalTypeParser;

/** Each NAME.txt has a table's columns, and then its rows in JSON. NAME.flink gets its schema, and then each row in hex. */
public final class AvroRows {
    private AvroRows() {}

    public static void main(String[] args) throws Exception {
        record(Path.of(args[0]), "types", true);
        record(Path.of(args[0]), "local-times", false);
    }

    private static void record(Path folder, String name, boolean isLegacy) throws Exception {
        List<String> input = Files.readAllLines(folder.resolve(name + ".txt"));
        String text = "ROW<" + input.get(0) + "> NOT NULL";
        RowType type = (RowType) LogicalTypeParser.parse(text, AvroRows.class.getClassLoader());
        var json = new JsonRowDataDeserializationSchema(type, InternalTypeInfo.of(type), false, false, TimestampFormat.SQL);
        var avro = new AvroRowDataSerializationSchema(type, AvroEncoding.BINARY, isLegacy);
        json.open(null);
        avro.open(null);
        List<String> lines = new ArrayList<>(List.of(AvroSchemaConverter.convertToSchema(type, isLegacy).toString()));
        List<RowData> rows = new ArrayList<>();
        for (String row : input.subList(1, input.size())) {
            json.deserialize(row.getBytes(StandardCharsets.UTF_8), new ListCollector<>(rows));
        }
        rows.forEach(row -> lines.add(HexFormat.of().formatHex(avro.serialize(row))));
        Files.write(folder.resolve(name + ".flink"), lines);
    }
}
