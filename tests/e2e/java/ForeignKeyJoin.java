// A Kafka Streams job that joins a table with itself twice by foreign key, until it is killed.
// The first join has generated names, and the second is named "second".
// Each record's foreign key is its own key, so the output has the input's values.
// Usage: ForeignKeyJoin BOOTSTRAP APPLICATION_ID INPUT OUTPUT STATE_DIR

import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.TableJoined;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;
import org.apache.kafka.streams.state.KeyValueStore;

public final class ForeignKeyJoin {
    private ForeignKeyJoin() {}

    public static void main(String[] args) {
        var config = new Properties();
        config.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, args[0]);
        config.put(StreamsConfig.APPLICATION_ID_CONFIG, args[1]);
        config.put(StreamsConfig.STATE_DIR_CONFIG, args[4]);
        config.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 0);
        config.put(
                StreamsConfig.DSL_STORE_SUPPLIERS_CLASS_CONFIG,
                BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers.class);
        config.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        config.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.ByteArraySerde.class);

        var builder = new StreamsBuilder();
        KTable<String, byte[]> table = builder.table(args[2]);
        table.join(
                        table,
                        (String key, byte[] value) -> key,
                        (byte[] left, byte[] right) -> right,
                        Materialized.<String, byte[], KeyValueStore<Bytes, byte[]>>as("first"))
                .join(
                        table,
                        (String key, byte[] value) -> key,
                        (byte[] left, byte[] right) -> right,
                        TableJoined.<String, String>as("second"))
                .toStream()
                .to(args[3]);
        new KafkaStreams(builder.build(), config).start();
    }
}
