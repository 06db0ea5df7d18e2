// Run by tests/e2e/test_e2b_interpreter.py, which points the packages at a server.
import assert from "node:assert/strict";
import test from "node:test";

import { Sandbox } from "@e2b/code-interpreter";
import { BuildError, Template } from "e2b";

assert.match(process.env.E2B_API_URL, /^http:\/\/127\.0\.0\.1:/);
assert.equal(process.env.E2B_SANDBOX_URL, process.env.E2B_API_URL);

test("a template is built on the interpreter's, and runs code", async (t) => {
  const lines = [];
  const template = Template({ fileContextPath: import.meta.dirname })
    .fromTemplate("code-interpreter-v1")
    .copy("package.json", "data/")
    .runCmd("ls data")
    .setEnvs({ WORD: "ephemera" });
  const onBuildLogs = (entry) => lines.push(entry.message);
  const built = await Template.build(template, "mine:v1", { memoryMB: 400, onBuildLogs });
  assert.ok(lines.includes("package.json"));
  assert.equal((await Template.assignTags("mine:v1", "default")).buildId, built.buildId);
  assert.deepEqual([await Template.exists("mine"), await Template.exists("yours")], [true, false]);
  const failing = Template().fromBaseImage().runCmd("exit 3");
  await assert.rejects(Template.build(failing, "yours"), BuildError);

  const sandbox = await Sandbox.create("mine", { timeoutMs: 600_000 });
  t.after(() => sandbox.kill());
  assert.equal((await sandbox.getInfo()).memoryMB, 400);
  const context = await sandbox.createCodeContext({ cwd: "data" });
  const run = (code) => sandbox.runCode(code, { context, timeoutMs: 300_000 });
  const first = await run("import json, os; print(os.environ['WORD']); f = open('package.json')");
  assert.deepEqual(first.logs.stdout, ["ephemera\n"]);
  assert.equal((await run("json.load(f)['private']")).text, "True");
  assert.equal((await run("1 / 0")).error.name, "ZeroDivisionError");
  const drawn = await run("import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()");
  assert.match(drawn.results[0].png, /^iVBORw0KGgo/);
});
