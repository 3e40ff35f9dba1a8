// An ordinary sqs-consumer worker. A job is its name and its length in seconds. Some fail once.
const { existsSync, unlinkSync, writeSync } = require("node:fs");
const { setTimeout } = require("node:timers/promises");
const { Consumer } = require("sqs-consumer");

async function handleMessage(message) {
  const [name, seconds] = message.Body.split(" ");
  writeSync(1, `began ${name}\n`);
  await setTimeout(1000 * seconds);
  const mark = `${process.env.FAILING}/${name}`;
  if (existsSync(mark)) {
    unlinkSync(mark);
    writeSync(1, `failed ${name}\n`);
    return undefined;
  }
  writeSync(1, `ended ${name}\n`);
  return message;
}

const consumer = Consumer.create({ queueUrl: process.env.QUEUE_URL, batchSize: 3, waitTimeSeconds: 1, handleMessage });
consumer.on("error", (error) => console.error(error.message));
process.once("SIGTERM", () => consumer.stop());
consumer.start();
