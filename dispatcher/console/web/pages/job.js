/** One job. Its tab is in the address, and is made anew for each attempt. */
import { href } from "../lib/address.js";
import { api, path } from "../lib/api.js";
import { copyButton, tabs } from "../lib/controls.js";
import { h, patch, stylesheet } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { live } from "../lib/live.js";
import { heading, meter, state } from "../lib/parts.js";
import { isFinal, steering, verdict } from "../lib/work.js";
import { attemptsTab, documentTab, resultTab } from "./job/records.js";
import { logsTab } from "./job/logs.js";
import { outputsTab } from "./job/outputs.js";
import { summary } from "./job/summary.js";

await stylesheet("job");

/**
 * What a tab gets. `job` is its result so far, and `order` says what it was asked to do.
 * @typedef {{job: any, order: any, query: URLSearchParams, signal: AbortSignal}} Subject
 */

/** @type {Map<string, {label: string, make: (subject: Subject) => Node | Promise<Node>, count?: (job: any) => number}>} */
const TABS = new Map(
  Object.entries({
    logs: { label: "Logs", make: logsTab },
    outputs: {
      label: "Outputs",
      make: outputsTab,
      count: (/** @type {any} */ job) => job.outputs?.length,
    },
    result: { label: "Result", make: resultTab },
    attempts: {
      label: "Attempts",
      make: attemptsTab,
      count: (/** @type {any} */ job) => job.attempt,
    },
    document: { label: "Document", make: documentTab },
  }),
);

/** @param {any} job @param {string} current */
function tabLinks(job, current) {
  const links = [...TABS].map(([tab, { label, count: countOf }]) => ({
    label,
    href: href(path`/jobs/${job.id}`, { tab }),
    isCurrent: tab === current,
    count: countOf?.(job) ? count(countOf(job)) : undefined,
  }));
  return tabs("Views", links);
}

/** @param {string} id @returns {[string, string][]} */
function parentsOf(id) {
  const [pipeline, step] = id.split("~");
  if (!step) return [["Jobs", href("/jobs")]];
  const route = path`/pipelines/${pipeline}`;
  return [
    ["Pipelines", href("/pipelines")],
    [pipeline, href(route)],
    [step, href(route, { step })],
  ];
}

/** @param {any} job */
function top(job) {
  const { fraction, message } = job.progress ?? {};
  const beside = [copyButton(job.id, "Copy the id"), state(job.state)];
  const bar = typeof fraction === "number" && [
    meter("Progress", fraction, "busy"),
    h("strong", null, `${Math.floor(fraction * 100)}%`),
  ];
  return [
    heading(job.id, { beside, actions: steering("job", job), parents: parentsOf(job.id) }),
    job.progress && h("div", { class: "progress" }, bar, h("span", { class: "muted" }, message)),
    verdict(job),
  ];
}

/** @param {import("../lib/address.js").Page} page */
export default async function ({ root, id, query, signal }) {
  const current = TABS.has(query.get("tab") ?? "") ? String(query.get("tab")) : "logs";
  const [head, links, body, side] = [
    h("div", { class: "stack" }),
    h("div"),
    h("div"),
    h("div", { class: "stack" }),
  ];
  let leaving = new AbortController();
  /** @type {any} */
  let job;
  /** @type {any} */
  let order;
  let shown = "";

  async function update() {
    job = await api.get(path`/v1/jobs/${id}`, { signal });
    if (!order?.limits) order = await api.get(path`/v1/jobs/${id}/document`, { signal });
    patch(head, top(job));
    patch(links, tabLinks(job, current));
    patch(side, summary(job, order));
    // A log sees its attempt's end by itself, and keeps the reader's place.
    const stage = [
      job.attempt,
      Boolean(order.limits),
      current === "logs" && job.attempt ? "" : job.state,
    ].join();
    if (stage === shown) return;
    leaving.abort();
    leaving = new AbortController();
    const subject = { job, order, query, signal: AbortSignal.any([signal, leaving.signal]) };
    body.replaceChildren((await TABS.get(current)?.make(subject)) ?? "");
    shown = stage;
  }

  await live(signal, update, () => (isFinal(job) ? 30_000 : 1000));
  root.append(head, h("div", { class: "split" }, h("div", { class: "stack" }, links, body), side));
}
