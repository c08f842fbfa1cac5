// Runs one job with KafkaJS; tests/src/real/job.rs describes the fields.
"use strict";

const { existsSync, readFileSync } = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");
const { Kafka, Partitioners, logLevel } = require("kafkajs");

/**
 * @typedef {{mechanism: string, user: string, secret: string}} Login
 * @type {{action: string, broker: string, id: string, topics: string[], group: string,
 *   count: number, value: string, ca_file: ?string, login: ?Login,
 *   settings: Object<string, string>, folder: string}}
 */
const job = JSON.parse(process.argv[2]);
const [topic] = job.topics;
const acks = Number(job.settings.acks ?? -1);
const batch = { topic, acks, messages: [{ value: job.value }] };

/**
 * An unsigned JSON Web Token, which the test broker accepts if it has the right scope.
 * @param {Login} login
 * @returns {string}
 */
function token({ user, secret }) {
  const parts = [{ alg: "none" }, { sub: user, scope: secret, exp: 4102444800 }];
  return parts.map((part) => `${Buffer.from(JSON.stringify(part)).toString("base64url")}.`).join("");
}

const kafka = new Kafka({
  brokers: [job.broker],
  clientId: job.id,
  logLevel: logLevel.WARN,
  connectionTimeout: 30000,
  retry: { retries: Number(job.settings.retries ?? 100), initialRetryTime: 100, maxRetryTime: 1000 },
  ssl: job.ca_file ? { ca: [readFileSync(job.ca_file)] } : undefined,
  sasl: job.login
    ? {
        mechanism: job.login.mechanism,
        username: job.login.user,
        password: job.login.secret,
        oauthBearerProvider: async () => ({ value: token(job.login) }),
      }
    : undefined,
});

/** @returns {Promise<import("kafkajs").Producer>} */
async function newProducer() {
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  return producer;
}

/**
 * @param {() => void} onMessage
 * @returns {Promise<import("kafkajs").Consumer>}
 */
async function newConsumer(onMessage) {
  const consumer = kafka.consumer({ groupId: job.group, maxWaitTimeInMs: 200 });
  await consumer.subscribe({ topics: job.topics, fromBeginning: true });
  await consumer.run({ eachMessage: async () => onMessage() });
  return consumer;
}

/** @type {Object<string, () => Promise<void>>} */
const actions = {
  async connect() {
    const admin = kafka.admin();
    await admin.connect();
    await admin.describeCluster();
    await admin.disconnect();
  },

  async produce() {
    const producer = await newProducer();
    for (let sent = 0; sent < job.count; sent++) {
      await producer.send(batch);
    }
    await producer.disconnect();
  },

  async consume() {
    let received = 0;
    const consumer = await newConsumer(() => received++);
    for (let waited = 0; received < job.count; waited++) {
      if (waited > 1200) throw new Error(`only ${received} records came`);
      await sleep(100);
    }
    await consumer.disconnect();
  },

  async administer() {
    const admin = kafka.admin();
    await admin.connect();
    await admin.createTopics({ topics: [{ topic }], waitForLeaders: false });
    await admin.listTopics();
    await admin.listGroups();
    await admin.deleteTopics({ topics: job.topics });
    await admin.disconnect();
  },

  async stream() {
    const [producer, consumer] = [await newProducer(), await newConsumer(() => {})];
    for (let sent = 0; sent < job.count && !existsSync(`${job.folder}/stop`); sent++) {
      // A stream carries on while its broker restarts.
      await producer.send(batch).catch(console.error);
      await sleep(100);
    }
    await producer.disconnect();
    await consumer.disconnect();
  },
};

actions[job.action]().then(
  () => process.exit(0),
  (error) => {
    console.error(error);
    process.exit(1);
  },
);
