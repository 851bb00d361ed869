// Prints Java Avro's compatibility result for each line of FILE: reader schema, tab, writer schema.
// Usage: AvroCompatibility FILE

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;

public final class AvroCompatibility {
    private AvroCompatibility() {}

    public static void main(String[] args) throws IOException {
        for (var line : Files.readAllLines(Path.of(args[0]))) {
            var schemas = line.split("\t");
            var result = checkCompatibility(parseSchema(schemas[0]), parseSchema(schemas[1]));
            System.out.println("result " + result);
        }
    }

    // Registries accept any default value, so the parser must too.
    private static Schema parseSchema(String text) {
        return new Schema.Parser().setValidateDefaults(false).parse(text);
    }

    private static String checkCompatibility(Schema reader, Schema writer) {
        try {
            var compatibility = SchemaCompatibility.checkReaderWriterCompatibility(reader, writer);
            var incompatibilities = compatibility.getResult().getIncompatibilities();
            return incompatibilities.isEmpty()
                    ? "COMPATIBLE"
                    : incompatibilities.getFirst().getType().name();
        } catch (RuntimeException thrown) {
            return "THROWS " + thrown.getMessage().replaceAll("\\s", " ");
        }
    }
}
