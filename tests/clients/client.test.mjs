// What is particular to JavaScript. tests/e2e/test_clients.py has what the clients share.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readdir, stat, truncate, writeFile } from "node:fs/promises";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Client } from "mayfly";

const client = new Client();

test("a signal ends a wait, a log and the events", async () => {
  const { id } = await client.jobs.submit({ command: "echo up; sleep 600" });
  const controller = new AbortController();
  const { signal } = controller;
  const log = client.jobs.logs(id, { follow: true, signal });
  assert.equal((await log.next()).value, "up\n");
  const drain = async (items) => {
    while (!(await items.next()).done);
  };
  const waits = Array.from({ length: 300 }, () => client.jobs.wait(id, { signal }));
  const outcomes = Promise.allSettled([drain(log), drain(client.events({ signal })), ...waits]);
  await client.jobs.get(id);
  globalThis.gc();
  controller.abort(new Error("enough"));
  for (const { reason } of await outcomes) {
    assert.equal(reason, signal.reason);
  }
  await assert.rejects(client.jobs.get(id, { signal }), /enough/);
  assert.equal((await client.jobs.cancel(id)).id, id);
  assert.equal((await client.jobs.wait(id)).state, "cancelled");
});

test("an aborted download leaves no file", async () => {
  const stalling = new Client({ url: process.env.STALLING_URL });
  const controller = new AbortController();
  const download = stalling.jobs.download("j", "half", { path: "f", signal: controller.signal });
  while ((await readdir("half").catch(() => [])).length === 0) {
    await sleep(10);
  }
  globalThis.gc();
  controller.abort();
  await assert.rejects(download, { name: "AbortError" });
  assert.deepEqual(await readdir("half"), []);
});

test("a thousand waits share few connections, and hold up no other call", async () => {
  const { id } = await client.jobs.submit({ command: "true", delay: "1h" });
  const waits = Promise.all(Array.from({ length: 1000 }, () => client.jobs.wait(id)));
  assert.equal((await client.jobs.run({ command: "echo quick" })).stdout, "quick\n");
  assert.ok((await readdir("/proc/self/fd")).length < 600);
  await client.jobs.cancel(id);
  assert.ok((await waits).every(({ state }) => state === "cancelled"));
});

test("a batch is sent as it is made, and says where its source failed", async () => {
  const id = randomUUID();
  async function* jobs() {
    yield* Array(1000).fill({ command: "true", delay: "1h" });
    assert.ok((await client.batches.get(id)).total > 0);
    throw new RangeError("dry");
  }
  const failure = { code: "invalid", field: "jobs[1000]", id, cause: new RangeError("dry") };
  await assert.rejects(client.batches.submit(jobs(), { id }), failure);
  assert.equal((await client.batches.cancel(id)).intake, "stopped");
});

test("a large file goes up and comes down in bounded memory", async () => {
  const size = 128 << 20;
  let peak = 0;
  (function measure() {
    globalThis.gc();
    globalThis.gc(); // only now is the first one's sweep sure to be over
    peak = Math.max(peak, process.memoryUsage().arrayBuffers);
    setTimeout(measure, 250).unref();
  })();
  await writeFile("large", "");
  await truncate("large", size);
  const inputs = { large: { blob: await client.upload("large") } };
  const { id } = await client.jobs.run({ command: "mv large out/", inputs });
  const [saved] = await client.jobs.download(id, "saved");
  assert.equal((await stat(saved)).size, size);
  assert.ok(peak > 0 && peak < size / 2, `${peak} bytes`);
});
