import com.amazonaws.services.schemaregistry.serializers.GlueSchemaRegistryKafkaSerializer;
import com.amazonaws.services.schemaregistry.serializers.json.JsonDataWithSchema;
import com.google.protobuf.DescriptorProtos.FileDescriptorProto;
import com.google.protobuf.Descriptors.Descriptor;
import com.google.protobuf.Descriptors.FileDescriptor;
import com.google.protobuf.DynamicMessage;
import com.google.protobuf.Timestamp;
import java.util.Base64;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericRecordBuilder;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Sends a record that names a city, uncompressed and then with zlib, using AWS's serializer.
 *
 * <p>Arguments: BOOTSTRAP GLUE_URL REGION CITY, then any number of TOPIC FORMAT SCHEMA. A Protobuf
 * schema is depot.proto as a Base64 descriptor.
 */
public final class GlueProducer {
  private GlueProducer() {}

  public static void main(String[] args) throws Exception {
    for (int index = 4; index < args.length; index += 3) {
      String topic = args[index];
      String format = args[index + 1];
      Object datum = buildDatum(format, args[index + 2], args[3]);
      for (String compression : new String[] {"NONE", "ZLIB"}) {
        Map<String, Object> settings =
            Map.of(
                "bootstrap.servers", args[0],
                "enable.idempotence", false,
                "key.serializer", ByteArraySerializer.class,
                "value.serializer", GlueSchemaRegistryKafkaSerializer.class,
                "endpoint", args[1],
                "region", args[2],
                "dataFormat", format,
                "compression", compression,
                "schemaAutoRegistrationEnabled", true);
        try (KafkaProducer<byte[], Object> producer = new KafkaProducer<>(settings)) {
          long offset = producer.send(new ProducerRecord<>(topic, datum)).get().offset();
          System.out.println("result " + offset);
        }
      }
    }
  }

  private static Object buildDatum(String format, String schema, String city) throws Exception {
    return switch (format) {
      case "AVRO" ->
          new GenericRecordBuilder(new Schema.Parser().parse(schema)).set("city", city).build();
      case "JSON" -> JsonDataWithSchema.builder(schema, "{\"city\": \"" + city + "\"}").build();
      default ->
          buildScanMessage(FileDescriptorProto.parseFrom(Base64.getDecoder().decode(schema)), city);
    };
  }

  private static DynamicMessage buildScanMessage(FileDescriptorProto file, String city)
      throws Exception {
    FileDescriptor[] imports = {Timestamp.getDescriptor().getFile()};
    Descriptor depot = FileDescriptor.buildFrom(file, imports).findMessageTypeByName("Depot");
    Descriptor scan = depot.findNestedTypeByName("Scan");
    return DynamicMessage.newBuilder(scan).setField(scan.findFieldByName("city"), city).build();
  }
}
