// Lets pytest call the npm package: a line of JSON in for each call, and one out for its outcome.
import { createInterface } from "node:readline";
import { inspect } from "node:util";

import * as mayfly from "mayfly";

const generators = [];
let client;

const calls = {
  open: (options) => void (client = new mayfly.Client(options)),
  inspect: () => inspect(client, { depth: null, showHidden: true }),
  next: (index) => generators[index].next(),
  verifyWebhook: mayfly.verifyWebhook,
};

function revive(_, value) {
  return value?.$bytes === undefined ? value : Buffer.from(value.$bytes, "base64");
}

function replace(key, value) {
  if (this[key] instanceof Uint8Array) {
    return { $bytes: Buffer.from(this[key]).toString("base64") };
  }
  return value?.[Symbol.asyncIterator] ? { $generator: generators.push(value) - 1 } : value;
}

async function perform({ path, args }) {
  const owner = path.length > 1 ? client[path[0]] : path[0] in calls ? calls : client;
  try {
    return { value: await owner[path.at(-1)](...args) };
  } catch (error) {
    const { code, message, field, status, id } = error;
    const known = error instanceof mayfly.MayflyError && { code, message, field, status, id };
    return { error: known, shown: inspect(error, { depth: null }) };
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await perform(JSON.parse(line, revive)), replace));
}
