// Usage: node client.js REDIS_PORT TIMEOUT_SECONDS
// Answers each line `[METHOD, ARGUMENT...]` with a line of JSON. The methods are those of
// system.py, and are timed here so that the pipe does not count.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

import { Queue, QueueEvents } from "bullmq";

const POLL_MS = 10;
// Workers start on the first chunk while the next is being sent.
const CHUNK = 500;

const connection = { host: "127.0.0.1", port: Number(process.argv[2]) };
const timeoutMs = Number(process.argv[3]) * 1000;
const queue = new Queue("bench", { connection });
let events = null;

const secondsSince = (start) => (performance.now() - start) / 1000;

async function runOne(command) {
  if (!events) {
    events = new QueueEvents("bench", { connection });
    await events.waitUntilReady();
  }
  const start = performance.now();
  const job = await queue.add("run", { command });
  const exitCode = await job.waitUntilFinished(events, timeoutMs);
  return [secondsSince(start), exitCode];
}

async function runMany(command, count) {
  // Reading every job's events would take processor time from the workers.
  await events?.close();
  events = null;
  await queue.clean(0, 0, "completed");
  const start = performance.now();
  for (let sent = 0; sent < count; sent += CHUNK) {
    const length = Math.min(CHUNK, count - sent);
    await queue.addBulk(Array.from({ length }, () => ({ name: "run", data: { command } })));
  }
  while ((await queue.getJobCountByTypes("completed", "failed")) < count) {
    if (performance.now() - start > timeoutMs) {
      throw new Error(`${count} jobs did not finish in ${timeoutMs} ms`);
    }
    await sleep(POLL_MS);
  }
  return secondsSince(start);
}

async function countSucceeded() {
  const jobs = await queue.getCompleted();
  return jobs.filter((job) => job.returnvalue === 0).length;
}

const methods = { runOne, runMany, countSucceeded };
for await (const line of createInterface({ input: process.stdin })) {
  const [method, ...parameters] = JSON.parse(line);
  console.log(JSON.stringify(await methods[method](...parameters)));
}
await events?.close();
await queue.close();
