// A BullMQ worker that closes on SIGTERM. Given a count and seconds, it sends such jobs.
const { writeSync } = require("node:fs");
const { setTimeout } = require("node:timers/promises");
const { Queue, Worker } = require("bullmq");

const connection = { host: "127.0.0.1", port: Number(new URL(process.env.REDIS_URL).port) };
const [count, seconds] = process.argv.slice(2).map(Number);

async function work({ data }) {
  writeSync(1, `began ${data.number}\n`);
  await setTimeout(1000 * data.seconds);
  writeSync(1, `ended ${data.number}\n`);
}

if (count) {
  const jobs = Array.from({ length: count }, (_, number) => ({ name: "work", data: { number, seconds } }));
  new Queue(process.env.QUEUE_NAME, { connection }).addBulk(jobs).then(() => process.exit(0));
} else {
  const worker = new Worker(process.env.QUEUE_NAME, work, { connection });
  process.on("SIGTERM", () => worker.close().then(() => process.exit(0)));
}
