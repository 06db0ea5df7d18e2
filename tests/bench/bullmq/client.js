// Usage: node client.js REDIS_PORT TIMEOUT_SECONDS
// Answers each line `[METHOD, ARGUMENT...]` with a line of JSON. The methods serve those of
// system.py, and are timed here so that the pipe does not count.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

import { FlowProducer, Queue, QueueEvents } from "bullmq";

const POLL_MS = 10;
// Workers start on the first chunk while the next is being sent.
const CHUNK = 500;

const connection = { host: "127.0.0.1", port: Number(process.argv[2]) };
const timeoutMs = Number(process.argv[3]) * 1000;
const queue = new Queue("bench", { connection });
const flows = new FlowProducer({ connection });
let events = null;

const secondsSince = (start) => (performance.now() - start) / 1000;
const step = (command, children) => ({
  name: "run",
  queueName: "bench",
  data: { command },
  children,
});

async function followEvents() {
  events ??= new QueueEvents("bench", { connection });
  await events.waitUntilReady();
}

// Reading every job's events would take processor time from the workers.
async function prepareBurst() {
  await events?.close();
  events = null;
  await queue.clean(0, 0, "completed");
}

async function secondsUntilFinished(count, start) {
  while ((await queue.getJobCountByTypes("completed", "failed")) < count) {
    if (performance.now() - start > timeoutMs) {
      throw new Error(`${count} jobs did not finish in ${timeoutMs} ms`);
    }
    await sleep(POLL_MS);
  }
  return secondsSince(start);
}

async function runOne(command) {
  await followEvents();
  const start = performance.now();
  const job = await queue.add("run", { command });
  const exitCode = await job.waitUntilFinished(events, timeoutMs);
  return [secondsSince(start), exitCode];
}

async function runBurst(jobs) {
  await prepareBurst();
  const start = performance.now();
  for (let sent = 0; sent < jobs.length; sent += CHUNK) {
    await queue.addBulk(jobs.slice(sent, sent + CHUNK).map((data) => ({ name: "run", data })));
  }
  return secondsUntilFinished(jobs.length, start);
}

async function runChain(command, length) {
  await queue.clean(0, 0, "completed");
  await followEvents();
  const chain = (left) => step(command, left > 1 ? [chain(left - 1)] : []);
  const start = performance.now();
  const { job } = await flows.add(chain(length));
  await job.waitUntilFinished(events, timeoutMs);
  return secondsSince(start);
}

async function runFanOut(command, length) {
  await prepareBurst();
  const start = performance.now();
  const children = Array.from({ length }, () => step(command));
  await flows.add(step(command, children));
  return secondsUntilFinished(length + 1, start);
}

async function countSucceeded() {
  const jobs = await queue.getCompleted();
  return jobs.filter((job) => job.returnvalue === 0).length;
}

async function pause() {
  await prepareBurst();
  await queue.pause();
  return null;
}

const countWaiting = () => queue.count();

const methods = { runOne, runBurst, runChain, runFanOut, countSucceeded, pause, countWaiting };
for await (const line of createInterface({ input: process.stdin })) {
  const [method, ...parameters] = JSON.parse(line);
  console.log(JSON.stringify(await methods[method](...parameters)));
}
await events?.close();
await flows.close();
await queue.close();
