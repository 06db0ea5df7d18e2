// Run by tests/e2e/test_e2b_js.py, which points the package at a fleet.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import test from "node:test";

import { CommandExitError, NotFoundError, Sandbox, TimeoutError } from "e2b";

assert.match(process.env.E2B_API_URL, /^http:\/\/127\.0\.0\.1:/);
assert.equal(process.env.E2B_SANDBOX_URL, process.env.E2B_API_URL);

async function create(t, template = "base", options = {}) {
  const usual = { timeoutMs: 600_000, allowInternetAccess: false };
  const sandbox = await Sandbox.create(template, { ...usual, ...options });
  t.after(() => sandbox.kill());
  return sandbox;
}

async function output(sandbox, command, options) {
  return (await sandbox.commands.run(command, options)).stdout;
}

test("a sandbox is created, found, extended, measured and killed", async (t) => {
  const sandbox = await create(t, "base", { envs: { WORD: "ephemera" }, metadata: { a: "b" } });
  const again = await Sandbox.connect(sandbox.sandboxId);
  assert.equal(await output(again, "echo $WORD $USER $PWD"), "ephemera user /home/user\n");
  const before = await sandbox.getInfo();
  assert.deepEqual([before.state, before.metadata], ["running", { a: "b" }]);
  await sandbox.setTimeout(3_600_000);
  assert.ok((await sandbox.getInfo()).endAt > before.endAt);
  assert.equal((await sandbox.getMetrics()).at(-1).memTotal, before.memoryMB << 20);
  assert.equal(await Sandbox.kill(sandbox.sandboxId), true);
  assert.equal(await Sandbox.kill(sandbox.sandboxId), false);
  assert.equal(await sandbox.isRunning(), false);
  await assert.rejects(sandbox.getInfo(), NotFoundError);
});

test("commands report their output, their status and their timeout", async (t) => {
  const sandbox = await create(t);
  await assert.rejects(sandbox.commands.run("echo out; echo err >&2; exit 3"), (error) => {
    assert.ok(error instanceof CommandExitError);
    assert.deepEqual([error.exitCode, error.stdout, error.stderr], [3, "out\n", "err\n"]);
    return true;
  });
  assert.equal(await output(sandbox, "id -un; pwd", { user: "root", cwd: "/tmp" }), "root\n/tmp\n");
  await assert.rejects(sandbox.commands.run("sleep 600", { timeoutMs: 500 }), TimeoutError);
});

test("a background command is listed, fed, joined and killed", async (t) => {
  const { commands } = await create(t);
  const cat = await commands.run("cat", { background: true, stdin: true });
  assert.deepEqual((await commands.list()).map(({ pid }) => pid), [cat.pid]);
  await cat.disconnect();
  const joined = await commands.connect(cat.pid);
  await commands.sendStdin(cat.pid, "one ");
  const input = commands.streamInput(cat.pid);
  await input.send("two ");
  await input.send("three");
  await input.close();
  await commands.closeStdin(cat.pid);
  assert.equal((await joined.wait()).stdout, "one two three");
  const sleeper = await commands.run("sleep 600", { background: true });
  assert.equal(await sleeper.kill(), true);
  await assert.rejects(sleeper.wait(), CommandExitError);
  assert.equal(await commands.kill(999_999), false);
});

test("a command ends with its sandbox", async (t) => {
  const sandbox = await create(t);
  const sleeper = await sandbox.commands.run("sleep 600", { background: true });
  const ended = assert.rejects(sleeper.wait(), /was killed or reached its end of life/);
  await sandbox.kill();
  await ended;
});

test("a terminal is resized and typed at", async (t) => {
  const { pty } = await create(t);
  const seen = [];
  const terminal = await pty.create({ cols: 80, rows: 24, onData: (data) => seen.push(data) });
  await pty.resize(terminal.pid, { cols: 132, rows: 43 });
  await pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
  assert.equal((await terminal.wait()).exitCode, 0);
  assert.match(Buffer.concat(seen).toString(), /43 132/);
});

test("files are written, listed, moved, read and removed", async (t) => {
  const { files } = await create(t);
  const bytes = Uint8Array.from({ length: 300_000 }, (_, i) => i % 251);
  await files.write([
    { path: "a/text", data: "grüß" },
    { path: "a/bytes", data: bytes.buffer },
  ]);
  assert.deepEqual((await files.list("a")).map(({ name }) => name), ["bytes", "text"]);
  assert.deepEqual(await files.read("a/bytes", { format: "bytes" }), bytes);
  assert.equal((await files.rename("a/text", "moved")).path, "/home/user/moved");
  assert.equal(await files.read("moved"), "grüß");
  assert.deepEqual([await files.makeDir("b"), await files.makeDir("b")], [true, false]);
  await files.remove("a");
  assert.equal(await files.exists("a"), false);
  await assert.rejects(files.read("a/bytes"), NotFoundError);
});

test("a watcher hears of a new file", async (t) => {
  const sandbox = await create(t);
  await sandbox.files.makeDir("watched");
  const { promise, resolve } = Promise.withResolvers();
  const watch = await sandbox.files.watchDir("watched", resolve);
  await sandbox.commands.run("touch watched/new");
  const event = await promise;
  assert.deepEqual([event.name, event.type], ["new", "create"]);
  await watch.stop();
});

test("signed URLs move a file in and out", async (t) => {
  const sandbox = await create(t);
  const body = new FormData();
  body.append("file", new Blob(["by link"]), "linked");
  const uploaded = await fetch(await sandbox.uploadUrl("linked"), { method: "POST", body });
  assert.equal(uploaded.status, 200);
  const url = await sandbox.downloadUrl("linked", { useSignatureExpiration: 600 });
  assert.equal(await (await fetch(url)).text(), "by link");
  assert.equal((await fetch(url.replace("linked", "other"))).status, 401);
});

test("a list is filtered and paged", async (t) => {
  const metadata = { "a key": `${randomUUID()} & 100%` };
  const first = await create(t, "base", { metadata });
  const second = await create(t, "base", { metadata });
  await first.pause();
  const ids = (page) => page.map(({ sandboxId }) => sandboxId);
  const pages = Sandbox.list({ query: { metadata }, limit: 1 });
  assert.deepEqual(ids(await pages.nextItems()), [second.sandboxId]);
  assert.deepEqual(ids(await pages.nextItems()), [first.sandboxId]);
  const paused = Sandbox.list({ query: { metadata, state: ["paused"] } });
  assert.deepEqual(ids(await paused.nextItems()), [first.sandboxId]);
});

test("files outlast a pause, and reach snapshots and forks", async (t) => {
  const sandbox = await create(t);
  await sandbox.commands.run("echo kept > note");
  assert.deepEqual([await sandbox.pause(), await sandbox.pause()], [true, false]);
  assert.equal(await sandbox.isRunning(), false);
  await sandbox.connect();
  const { snapshotId } = await sandbox.createSnapshot();
  const [fork] = await sandbox.fork();
  t.after(() => fork.kill());
  for (const each of [sandbox, fork, await create(t, snapshotId)]) {
    assert.equal(await output(each, "cat note"), "kept\n");
  }
  const listed = await sandbox.listSnapshots().nextItems();
  assert.deepEqual(listed.map((snapshot) => snapshot.snapshotId), [snapshotId]);
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);
});
