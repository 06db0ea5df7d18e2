// Usage: node server.js REDIS_PORT PORT KEY
// mayfly's two routes for submitting, in front of BullMQ.
import { createServer } from "node:http";

import { Queue } from "bullmq";

const [redisPort, port, key] = process.argv.slice(2);
const queue = new Queue("bench", { connection: { host: "127.0.0.1", port: Number(redisPort) } });

async function submit(path, document) {
  if (path === "/v1/jobs/batch") {
    const jobs = await queue.addBulk(document.jobs.map((data) => ({ name: "run", data })));
    return { jobs: jobs.map(({ id }) => ({ id })) };
  }
  return { id: (await queue.add("run", document)).id };
}

function handle(request, response) {
  if (request.headers.authorization !== `Bearer ${key}`) {
    response.writeHead(401).end();
    return;
  }
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", async () => {
    const answer = await submit(request.url, JSON.parse(Buffer.concat(chunks)));
    response.statusCode = 201;
    response.end(JSON.stringify(answer));
  });
}

await queue.waitUntilReady();
createServer(handle).listen(Number(port), "127.0.0.1", () => console.log("listening"));
