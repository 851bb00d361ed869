// An exactly-once Kafka Streams job that passes records through a table, until it is killed.
// Its repartition and changelog topics contain hex text, which no policy would accept.
// Usage: LatestPerKey BOOTSTRAP APPLICATION_ID INPUT OUTPUT STATE_DIR

import java.util.HexFormat;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.state.Stores;

public final class LatestPerKey {
    private LatestPerKey() {}

    public static void main(String[] args) {
        var config = new Properties();
        config.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, args[0]);
        config.put(StreamsConfig.APPLICATION_ID_CONFIG, args[1]);
        config.put(StreamsConfig.STATE_DIR_CONFIG, args[4]);
        config.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
        config.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        config.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);

        var hex = HexFormat.of();
        var builder = new StreamsBuilder();
        builder.stream(args[2], Consumed.with(Serdes.String(), Serdes.ByteArray()))
                .mapValues(value -> hex.formatHex(value))
                .repartition()
                .toTable(Materialized.as(Stores.inMemoryKeyValueStore("latest")))
                .toStream()
                .mapValues(value -> hex.parseHex(value))
                .to(args[3], Produced.with(Serdes.String(), Serdes.ByteArray()));
        new KafkaStreams(builder.build(), config).start();
    }
}
