// Reads batches with Kafka's own reader. A case has a batch and the records that the proxy decoded
// from it, both in hex.
// Usage: RecordBatchReader FILE

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import java.util.StringJoiner;
import org.apache.kafka.common.record.internal.MemoryRecords;
import org.apache.kafka.common.record.internal.Record;
import org.apache.kafka.common.utils.Utils;
import org.apache.kafka.common.utils.internals.BufferSupplier;

public final class RecordBatchReader {
    private static final BufferSupplier BUFFERS = BufferSupplier.create();

    private RecordBatchReader() {}

    public static void main(String[] args) throws IOException {
        CaseRunner.runCases(args[0], RecordBatchReader::read);
    }

    private static void read(String batchHex, String expected) throws IOException {
        var bytes = ByteBuffer.wrap(HexFormat.of().parseHex(batchHex));
        var actual = new StringJoiner(";");
        for (var batch : MemoryRecords.readableRecords(bytes).batches()) {
            batch.ensureValid();
            // A consumer uses streamingIterator, and a broker uses skipKeyValueIterator.
            try (var records = batch.streamingIterator(BUFFERS)) {
                records.forEachRemaining(record -> actual.add(formatRecord(record)));
            }
            try (var records = batch.skipKeyValueIterator(BUFFERS)) {
                records.forEachRemaining(Record::ensureValid);
            }
        }
        if (!actual.toString().equals(expected)) {
            throw new IOException("Kafka read " + actual);
        }
    }

    private static String formatRecord(Record record) {
        var parts = new StringJoiner(",");
        parts.add(formatBytes(Utils.toNullableArray(record.key())));
        parts.add(formatBytes(Utils.toNullableArray(record.value())));
        for (var header : record.headers()) {
            parts.add(formatBytes(header.key().getBytes(StandardCharsets.UTF_8)));
            parts.add(formatBytes(header.value()));
        }
        return parts.toString();
    }

    private static String formatBytes(byte[] bytes) {
        return bytes == null ? "null" : HexFormat.of().formatHex(bytes);
    }
}
