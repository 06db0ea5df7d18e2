/** The landing page: how the project's work is going, now and of late. */
import { href, hrefWith } from "../lib/address.js";
import { api } from "../lib/api.js";
import { tabs } from "../lib/controls.js";
import { h, patch, stylesheet } from "../lib/dom.js";
import { queueTable, workerTable } from "../lib/fleet.js";
import { count } from "../lib/format.js";
import { live } from "../lib/live.js";
import { card, empty, heading, time } from "../lib/parts.js";
import { may } from "../lib/session.js";
import { table } from "../lib/table.js";
import { welcome } from "../lib/welcome.js";
import { cause, jobHref, took } from "../lib/work.js";
import { charts } from "./overview/charts.js";
import { figures } from "./overview/figures.js";

/** @import { Queue } from "../lib/fleet.js" */
/** @import { Work } from "../lib/work.js" */

await stylesheet("overview");

const RANGES = ["15m", "1h", "24h", "7d"];
const MOST_ROWS = 6;

/** @param {string} address @param {number} [total] */
function seeAll(address, total = 0) {
  return h("a", { href: address }, total > MOST_ROWS ? `See all ${count(total)}` : "See all");
}

/** By name, unless there are too many to show. @param {Queue[]} queues */
function queuesCard(queues) {
  const load = (/** @type {Queue} */ queue) => queue.waiting + queue.running;
  const busiest = queues.toSorted((a, b) => load(b) - load(a)).slice(0, MOST_ROWS);
  const shown = queues.filter((queue) => busiest.includes(queue));
  const rows = queueTable(shown, ["Delayed", "Longest wait", "Workers"]);
  return card("Queues", rows, seeAll(href("/queues"), queues.length));
}

/** @param {Work[]} jobs */
function failuresCard(jobs) {
  /** @type {import("../lib/table.js").Column<Work>[]} */
  const columns = [
    { title: "Job", cell: ({ id }) => id, class: "mono grow" },
    { title: "Cause", cell: (job) => h("span", { class: "bad toned" }, cause(job)) },
    { title: "Duration", cell: took, class: "number optional" },
    { title: "Ended", cell: (job) => time(job.finished_at), class: "number muted" },
  ];
  const rows = jobs.length
    ? table("Recent failures", columns, jobs, {
        key: ({ id }) => id,
        href: ({ id }) => jobHref(id),
      })
    : empty("succeeded", "No job has failed");
  return card("Recent failures", rows, seeAll(href("/jobs", { state: "failed" })));
}

/** @param {import("../lib/fleet.js").Worker[]} workers */
function workersCard(workers) {
  const rows = workerTable(workers.slice(0, MOST_ROWS));
  return card("Workers", rows, seeAll(href("/workers"), workers.length));
}

/** @param {import("../lib/address.js").Page} page */
export default async function ({ root, query, signal }) {
  const range = RANGES.find((name) => name === query.get("range")) ?? RANGES[0];
  const choices = RANGES.map((label) => ({
    label,
    href: hrefWith({ range: label }),
    isCurrent: label === range,
  }));
  /** @param {string} route @param {import("../lib/api.js").Query} [query] */
  const get = (route, query) => api.get(route, { query, signal });

  async function isNew() {
    const [{ jobs }, { total }] = await Promise.all([
      get("/v1/jobs", { limit: 1 }),
      get("/v1/stats", { range: "7d" }),
    ]);
    return jobs.length + total.waiting + total.running === 0;
  }

  let welcomes = true;
  await live(signal, async () => {
    const [stats, { queues }, failed, fleet] = await Promise.all([
      get("/v1/stats", { range }),
      get("/v1/queues"),
      get("/v1/jobs", { state: "failed", limit: MOST_ROWS }),
      may("operator") && get("/v1/workers"),
    ]);
    welcomes &&= await isNew();
    const actions = !welcomes && tabs("Range", choices, "segments");
    const work = welcomes
      ? card(null, welcome())
      : [
          figures(stats.total, queues, range),
          charts(stats),
          h("div", { class: "grid lists" }, queuesCard(queues), failuresCard(failed.jobs)),
        ];
    patch(root, heading("Overview", { actions }), work, fleet && workersCard(fleet.workers));
  });
}
