// Fills, works on or pauses a queue through BullMQ. Usage: jobs.js fill|work|pause
const { Queue, Worker } = require("bullmq");

const connection = { host: "127.0.0.1", port: Number(new URL(process.env.REDIS_URL).port) };

async function main(mode) {
  if (mode === "work") return new Worker("jobs", () => new Promise(() => {}), { connection });
  const queue = new Queue("jobs", { connection });
  if (mode === "pause") {
    await queue.pause();
  } else {
    for (const options of [{}, {}, { priority: 5 }, { delay: 1 }, { delay: 3600000 }, { delay: 3600000 }]) {
      await queue.add("hold", {}, options);
    }
    await new Queue("other", { connection }).add("hold", {});
  }
  process.exit(0);
}

main(process.argv[2]);
