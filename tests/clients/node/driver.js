// Drives KafkaJS, with Confluent's wire format from @kafkajs/confluent-schema-registry, through
// the steps in ../README.md.

import { createInterface } from "node:readline";
import { setTimeout as delay } from "node:timers/promises";
import { SchemaRegistry } from "@kafkajs/confluent-schema-registry";
import kafkajs from "kafkajs";

const { CompressionTypes, Kafka, Partitioners } = kafkajs;
const CODECS = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP };

class Producer {
  outcomes = [];
  pendingSends = [];
  schemaIds = new Map();

  async open(options) {
    this.options = options;
    this.registry = options.registry_url && new SchemaRegistry({ host: options.registry_url });
    const kafka = new Kafka({
      brokers: options.bootstrap.split(","),
      // The default logger writes to standard output, which carries the replies.
      logCreator: () => (entry) => console.error(JSON.stringify(entry.log)),
      ...options.settings,
    });
    this.producer = kafka.producer({
      createPartitioner: Partitioners.DefaultPartitioner,
      idempotent: options.idempotent,
      transactionalId: options.transactional_id ?? undefined,
      maxInFlightRequests: options.max_in_flight,
    });
    await this.producer.connect();
  }

  // KafkaJS never lingers: one call is one request to each broker.
  async send({ records }) {
    const topicMessages = [];
    for (const record of records) {
      const value = await this.serializeValue(record);
      const message = { key: decodeBase64(record.key), value, partition: record.partition };
      topicMessages.push({ topic: record.topic, messages: [message] });
    }
    const firstIndex = this.outcomes.length;
    this.outcomes.push(...records.map(() => null));
    const { acks, codec } = this.options;
    const pendingSend = (this.transaction ?? this.producer)
      .sendBatch({ topicMessages, acks, compression: CODECS[codec] })
      .then(
        (partitions) => buildSuccessOutcomes(records, partitions),
        (error) => records.map(() => buildErrorReply(error)),
      )
      .then((outcomes) => this.outcomes.splice(firstIndex, outcomes.length, ...outcomes));
    this.pendingSends.push(pendingSend);
  }

  async serializeValue({ value, subject }) {
    if (!subject) return decodeBase64(value);
    if (!this.schemaIds.has(subject)) {
      this.schemaIds.set(subject, await this.registry.getLatestSchemaId(subject));
    }
    const datum = await this.registry.decode(decodeBase64(value));
    return this.registry.encode(this.schemaIds.get(subject), datum);
  }

  async flush() {
    const deadline = delay(this.options.timeout_ms, null, { ref: false });
    await Promise.race([Promise.all(this.pendingSends), deadline]);
  }

  async beginTransaction() {
    this.transaction = await this.producer.transaction();
  }

  async commitTransaction() {
    await this.flush();
    await this.transaction.commit();
  }

  async abortTransaction() {
    await this.transaction.abort();
  }

  async close() {
    await this.flush();
    await this.producer.disconnect();
  }

  report() {
    return { outcomes: this.outcomes };
  }
}

function decodeBase64(base64) {
  return base64 === null ? null : Buffer.from(base64, "base64");
}

// KafkaJS reports one base offset for each partition, and nothing with acks=0.
function buildSuccessOutcomes(records, partitions) {
  const nextOffsets = new Map(
    partitions.map(({ topicName, partition, baseOffset }) => [
      `${topicName}/${partition}`,
      Number(baseOffset),
    ]),
  );
  return records.map(({ topic, partition }) => {
    const partitionKey = `${topic}/${partition}`;
    const offset = nextOffsets.get(partitionKey) ?? -1;
    if (offset >= 0) nextOffsets.set(partitionKey, offset + 1);
    return { offset };
  });
}

function buildErrorReply(error) {
  const code = [error.code, error.cause?.code].find(Number.isInteger);
  return { error: { code, name: error.name, text: error.message } };
}

let producer;
for await (const line of createInterface({ input: process.stdin })) {
  const step = JSON.parse(line);
  if (step.step === "open") producer = new Producer();
  const methodName = step.step.replace("_transaction", "Transaction");
  let reply;
  try {
    reply = (await producer[methodName](step)) ?? {};
  } catch (error) {
    reply = buildErrorReply(error);
  }
  console.log(JSON.stringify(reply));
}
