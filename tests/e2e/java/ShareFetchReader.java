// Parses a ShareFetch v1 response, without its length prefix, as Java's share consumer does.
// Prints its number of node endpoints, its number of unknown tagged fields, and its record bytes.
// Usage: ShareFetchReader FILE

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.kafka.common.message.ShareFetchResponseData;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.requests.ResponseHeader;

public final class ShareFetchReader {
    private ShareFetchReader() {}

    public static void main(String[] args) throws IOException {
        var buffer = ByteBuffer.wrap(Files.readAllBytes(Path.of(args[0])));
        ResponseHeader.parse(buffer, (short) 1);
        var response = new ShareFetchResponseData(new ByteBufferAccessor(buffer), (short) 1);
        int recordBytes = response.responses().stream()
                .flatMap(topic -> topic.partitions().stream())
                .mapToInt(partition -> partition.records().sizeInBytes())
                .sum();
        System.out.println("result " + response.nodeEndpoints().size());
        System.out.println("result " + response.unknownTaggedFields().size());
        System.out.println("result " + recordBytes);
    }
}
