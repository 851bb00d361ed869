// Reads payloads with Java Avro and all its logical conversions. A case has a schema and hex bytes.
// Usage: AvroPayloadReader FILE

import java.io.IOException;
import java.util.HexFormat;
import java.util.List;
import org.apache.avro.Conversions;
import org.apache.avro.Schema;
import org.apache.avro.data.TimeConversions;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;

public final class AvroPayloadReader {
    private final GenericData data = new GenericData();
    private String cachedSchemaText;
    private Schema schema;
    private GenericDatumReader<Object> reader;

    private AvroPayloadReader() {
        List.of(
                        new Conversions.DecimalConversion(),
                        new Conversions.BigDecimalConversion(),
                        new Conversions.UUIDConversion(),
                        new Conversions.DurationConversion(),
                        new TimeConversions.DateConversion(),
                        new TimeConversions.TimeMillisConversion(),
                        new TimeConversions.TimeMicrosConversion(),
                        new TimeConversions.TimestampMillisConversion(),
                        new TimeConversions.TimestampMicrosConversion(),
                        new TimeConversions.TimestampNanosConversion(),
                        new TimeConversions.LocalTimestampMillisConversion(),
                        new TimeConversions.LocalTimestampMicrosConversion(),
                        new TimeConversions.LocalTimestampNanosConversion())
                .forEach(data::addLogicalTypeConversion);
    }

    public static void main(String[] args) throws IOException {
        CaseRunner.runCases(args[0], new AvroPayloadReader()::read);
    }

    private void read(String schemaText, String payloadHex) throws IOException {
        if (!schemaText.equals(cachedSchemaText)) {
            schema = new Schema.Parser().parse(schemaText);
            reader = new GenericDatumReader<>(schema, schema, data);
            cachedSchemaText = schemaText;
        }
        var payload = HexFormat.of().parseHex(payloadHex);
        var decoder = DecoderFactory.get().binaryDecoder(payload, null);
        reader.read(null, decoder);
        requireEndOfInput(decoder);
        // A consumer whose schema lacks a field skips it, which relies on the encoded block sizes.
        decoder = DecoderFactory.get().binaryDecoder(payload, null);
        GenericDatumReader.skip(schema, decoder);
        requireEndOfInput(decoder);
    }

    private static void requireEndOfInput(BinaryDecoder decoder) throws IOException {
        if (!decoder.isEnd()) {
            throw new IOException("bytes were left unread");
        }
    }
}
