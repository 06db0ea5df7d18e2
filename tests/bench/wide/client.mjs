// Usage: node client.mjs CALL ARGUMENT...
// Makes one call of the npm package, and prints a count of what it got and the ms that it took.
import { Client } from "mayfly";

const client = new Client();

async function sum(items, weigh) {
  let total = 0;
  for await (const item of items) {
    total += weigh(item);
  }
  return total;
}

const calls = {
  download: async (id, folder) => (await client.jobs.download(id, folder)).length,
  logs: (id) => sum(client.jobs.logs(id), (text) => text.length),
  list: (queue) => sum(client.jobs.list({ queue }), () => 1),
  pipeline: async (id) => (await client.pipelines.get(id)).steps.each.counts.succeeded,
};

const [name, ...words] = process.argv.slice(2);
const begin = performance.now();
console.log(String(await calls[name](...words)), String(performance.now() - begin));
