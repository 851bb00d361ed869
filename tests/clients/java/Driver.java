// Drives Apache Kafka's Java producer through the steps in ../README.md.
// It uses only the API that every kafka-clients release from 2.3 to 4.4 shares.

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.errors.ApiException;
import org.apache.kafka.common.protocol.Errors;
import org.apache.kafka.common.serialization.ByteArraySerializer;

public final class Driver {
    private final List<CompletableFuture<JsonObject>> outcomes = new ArrayList<>();
    private KafkaProducer<byte[], byte[]> producer;
    private Duration timeout;

    private Driver() {}

    public static void main(String[] args) throws IOException, InterruptedException {
        var stepReader = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var replyWriter = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        var driver = new Driver();
        for (String line = stepReader.readLine(); line != null; line = stepReader.readLine()) {
            JsonObject reply;
            try {
                reply = driver.runStep(JsonParser.parseString(line).getAsJsonObject());
            } catch (RuntimeException e) {
                reply = buildErrorReply(e);
            }
            replyWriter.println(reply);
        }
    }

    private JsonObject runStep(JsonObject step) throws InterruptedException {
        String name = step.get("step").getAsString();
        switch (name) {
            case "open" -> open(step);
            case "begin_transaction" -> producer.beginTransaction();
            case "send" -> step.getAsJsonArray("records")
                    .forEach(record -> send(record.getAsJsonObject()));
            case "flush" -> flush();
            case "commit_transaction" -> producer.commitTransaction();
            case "abort_transaction" -> producer.abortTransaction();
            case "close" -> producer.close(timeout);
            case "report" -> {
                return buildReport();
            }
            default -> throw new IllegalArgumentException("unknown step " + name);
        }
        return new JsonObject();
    }

    private void open(JsonObject step) {
        outcomes.clear();
        timeout = Duration.ofMillis(step.get("timeout_ms").getAsLong());
        var config = new Properties();
        config.put("bootstrap.servers", step.get("bootstrap").getAsString());
        config.put("compression.type", step.get("codec").getAsString());
        config.put("acks", step.get("acks").getAsString());
        config.put("enable.idempotence", step.get("idempotent").getAsString());
        config.put("max.in.flight.requests.per.connection", step.get("max_in_flight").getAsString());
        config.put("linger.ms", step.get("linger_ms").getAsString());
        config.put("max.block.ms", step.get("timeout_ms").getAsString());
        JsonElement transactionalId = step.get("transactional_id");
        if (!transactionalId.isJsonNull()) {
            config.put("transactional.id", transactionalId.getAsString());
        }
        step.getAsJsonObject("settings").asMap()
                .forEach((key, value) -> config.put(key, value.getAsString()));
        producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
        if (!transactionalId.isJsonNull()) {
            producer.initTransactions();
        }
    }

    private void send(JsonObject json) {
        var record = new ProducerRecord<>(
                json.get("topic").getAsString(),
                json.get("partition").getAsInt(),
                decodeBase64(json.get("key")),
                decodeBase64(json.get("value")));
        var outcome = new CompletableFuture<JsonObject>();
        outcomes.add(outcome);
        try {
            producer.send(record, (metadata, error) -> outcome.complete(
                    error == null ? buildSuccessReply(metadata.offset()) : buildErrorReply(error)));
        } catch (RuntimeException e) {
            outcome.complete(buildErrorReply(e));
        }
    }

    // flush() takes no timeout, so it runs on a daemon thread that can be abandoned.
    private void flush() throws InterruptedException {
        var flushThread = new Thread(producer::flush);
        flushThread.setDaemon(true);
        flushThread.start();
        flushThread.join(timeout.toMillis());
    }

    private JsonObject buildReport() {
        var outcomeArray = new JsonArray();
        outcomes.forEach(outcome -> outcomeArray.add(outcome.getNow(null)));
        var reply = new JsonObject();
        reply.add("outcomes", outcomeArray);
        return reply;
    }

    private static byte[] decodeBase64(JsonElement base64) {
        return base64.isJsonNull() ? null : Base64.getDecoder().decode(base64.getAsString());
    }

    private static JsonObject buildSuccessReply(long offset) {
        var outcome = new JsonObject();
        outcome.addProperty("offset", offset);
        return outcome;
    }

    private static JsonObject buildErrorReply(Throwable thrown) {
        var error = new JsonObject();
        error.addProperty("name", thrown.getClass().getSimpleName());
        var messages = new ArrayList<String>();
        for (Throwable cause = thrown; cause != null; cause = cause.getCause()) {
            messages.add(cause.getMessage());
            if (cause instanceof ApiException) {
                error.addProperty("code", Errors.forException(cause).code());
            }
        }
        error.addProperty("text", String.join(": ", messages));
        var outcome = new JsonObject();
        outcome.add("error", error);
        return outcome;
    }
}
