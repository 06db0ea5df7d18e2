// Usage: node worker.js REDIS_PORT SLOTS SANDBOX_WORD...
// Runs each job's command in the sandbox, and returns its exit code.
import { spawn } from "node:child_process";
import { once } from "node:events";

import { Worker } from "bullmq";

const [port, slots, program, ...options] = process.argv.slice(2);

async function run(job) {
  const child = spawn(program, [...options, ...job.data.command], { stdio: "inherit" });
  const [exitCode] = await once(child, "exit");
  return exitCode;
}

new Worker("bench", run, {
  connection: { host: "127.0.0.1", port: Number(port) },
  concurrency: Number(slots),
});
