// Usage: node worker.js REDIS_PORT SLOTS SANDBOX_WORD...
// Runs each job's command in the sandbox, and returns its exit code.
import { spawn } from "node:child_process";
import { once } from "node:events";
// For files this small, the blocking calls cost less than a trip to the thread pool.
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { Agent, request } from "node:http";

import { Worker } from "bullmq";

const [port, slots, program, ...options] = process.argv.slice(2);
const agent = new Agent({ keepAlive: true });

async function run(words) {
  const child = spawn(program, [...options, ...words], { stdio: "inherit" });
  const [exitCode] = await once(child, "exit");
  return exitCode;
}

async function transfer(method, url, body) {
  const [response] = await once(request(url, { method, agent }).end(body), "response");
  const chunks = [];
  response.on("data", (chunk) => chunks.push(chunk));
  await once(response, "end");
  if (response.statusCode !== 200) {
    throw new Error(`${method} ${url}: ${response.statusCode}`);
  }
  return Buffer.concat(chunks);
}

async function runWithFiles({ command, source, target }) {
  const folder = mkdtempSync("job-");
  try {
    mkdirSync(`${folder}/out`);
    writeFileSync(`${folder}/input`, await transfer("GET", source));
    const exitCode = await run(["--bind", folder, "/job", "--chdir", "/job", ...command]);
    const read = (name) => [name, readFileSync(`${folder}/out/${name}`, "base64")];
    const outputs = Object.fromEntries(readdirSync(`${folder}/out`).map(read));
    await transfer("PUT", target, JSON.stringify(outputs));
    return exitCode;
  } finally {
    rmSync(folder, { recursive: true });
  }
}

new Worker("bench", ({ data }) => (data.source ? runWithFiles(data) : run(data.command)), {
  connection: { host: "127.0.0.1", port: Number(port) },
  concurrency: Number(slots),
});
