// Fills, or works on, a queue in Postgres. Usage: tables.js pg_boss|graphile_worker fill|work
// Each client adds one job that ends, three that never do, two for an hour ahead, and one to another queue.
const connectionString = process.env.DATABASE_URL;
const later = new Date(Date.now() + 3600000);
const JOBS = [["jobs", true], ["jobs"], ["jobs"], ["jobs"], ["jobs", false, later], ["jobs", false, later], ["other"]];
const perform = ({ ends }) => new Promise((done) => ends && setTimeout(done, 500));

async function pg_boss(mode) {
  const { PgBoss } = await import(`${process.env.NODE_PATH}/pg-boss/dist/index.js`);
  const boss = await new PgBoss({ connectionString }).start();
  if (mode === "work") return boss.work("jobs", { pollingIntervalSeconds: 0.5 }, ([job]) => perform(job.data));
  for (const queue of ["jobs", "other"]) await boss.createQueue(queue);
  for (const [queue, ends, startAfter] of JOBS) await boss.send(queue, { ends }, startAfter && { startAfter });
  process.exit(0);
}

async function graphile_worker(mode) {
  const { makeWorkerUtils, run } = require("graphile-worker");
  if (mode === "work") return run({ connectionString, concurrency: 1, taskList: { jobs: perform } });
  const utils = await makeWorkerUtils({ connectionString });
  await utils.migrate();
  for (const [task, ends, runAt] of JOBS) await utils.addJob(task, { ends }, { runAt });
  process.exit(0);
}

({ pg_boss, graphile_worker })[process.argv[2]](process.argv[3]);
