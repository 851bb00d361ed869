// Sends one trade in Avro with Confluent's prefix, and then as plain JSON.
// Usage: node produce.cjs [BOOTSTRAP] [REGISTRY_URL]

const { SchemaRegistry } = require("@kafkajs/confluent-schema-registry");
const { Kafka, Partitioners, logLevel } = require("kafkajs");

const [bootstrap = "127.0.0.1:19092", host = "http://127.0.0.1:8081"] = process.argv.slice(2);
const topic = "trades.executed";
const trade = { symbol: "ACME", side: "BUY", quantity: 100, price_cents: 4210 };

async function main() {
  const registry = new SchemaRegistry({ host });
  const id = await registry.getLatestSchemaId(`${topic}-value`);
  const kafka = new Kafka({ brokers: [bootstrap], logLevel: logLevel.NOTHING });
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  for (const value of [await registry.encode(id, trade), JSON.stringify(trade)]) {
    await producer.send({ topic, messages: [{ value }] }).then(
      ([{ baseOffset }]) => console.log(`stored at offset ${baseOffset}`),
      (error) => console.log(`rejected: ${error.type}`),
    );
  }
  await producer.disconnect();
}

main();
