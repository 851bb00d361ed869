// Reads COUNT records as a member of a group, commits them, and prints each value in hex.
// Usage: GroupConsumer BOOTSTRAP classic|consumer|share GROUP TOPIC COUNT

import java.time.Duration;
import java.util.HexFormat;
import java.util.List;
import java.util.Properties;
import java.util.function.Function;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

public final class GroupConsumer {
    private GroupConsumer() {}

    public static void main(String[] args) {
        var config = new Properties();
        config.put("bootstrap.servers", args[0]);
        config.put("group.id", args[2]);
        config.put("fetch.max.wait.ms", "100");
        var topics = List.of(args[3]);
        int expectedCount = Integer.parseInt(args[4]);
        var deserializer = new ByteArrayDeserializer();

        if (args[1].equals("share")) {
            try (var consumer = new KafkaShareConsumer<>(config, deserializer, deserializer)) {
                consumer.subscribe(topics);
                printValues(consumer::poll, expectedCount);
                consumer.commitSync().values().forEach(result -> result.ifPresent(error -> {
                    throw error;
                }));
            }
        } else {
            config.put("group.protocol", args[1]);
            config.put("auto.offset.reset", "earliest");
            try (var consumer = new KafkaConsumer<>(config, deserializer, deserializer)) {
                consumer.subscribe(topics);
                printValues(consumer::poll, expectedCount);
                consumer.commitSync();
            }
        }
    }

    private static void printValues(
            Function<Duration, ConsumerRecords<byte[], byte[]>> poll, int expectedCount) {
        for (int recordCount = 0; recordCount < expectedCount; ) {
            for (var record : poll.apply(Duration.ofMillis(200))) {
                System.out.println("result " + HexFormat.of().formatHex(record.value()));
                recordCount++;
            }
        }
    }
}
