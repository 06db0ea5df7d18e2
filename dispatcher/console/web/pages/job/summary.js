/** The cards beside a job's tabs. */
import { href } from "../../lib/address.js";
import { h } from "../../lib/dom.js";
import { NOTHING, bytes, dateTime, duration } from "../../lib/format.js";
import { card, facts, labels, meter, state, time } from "../../lib/parts.js";
import { cause, took } from "../../lib/work.js";

/** @param {string} name @param {number | undefined} used @param {number} most @param {(value: number) => string} format */
function gauge(name, used, most, format) {
  const share = (used ?? 0) / most;
  const figures = [
    used === undefined ? NOTHING : format(used),
    h("span", { class: "muted" }, ` of ${format(most)}`),
  ];
  return h(
    "div",
    { class: "gauge" },
    h("span", { class: "muted" }, name),
    h("span", { class: "number" }, figures),
    meter(name, share, share >= 0.98 ? "bad" : share >= 0.8 ? "wait" : undefined),
  );
}

/** @param {any} job @param {any} limits */
function usage(job, limits) {
  const used = job.usage?.peak_memory_bytes ? job.usage : {};
  const wall =
    job.state === "running" ? Math.max(Date.now() - Date.parse(job.started_at), 0) : used.wall_ms;
  const cores = used.wall_ms ? used.cpu_ms / used.wall_ms : undefined;
  return h(
    "div",
    { class: "stack" },
    gauge("Time", wall, limits.timeout_ms, duration),
    gauge("Peak memory", used.peak_memory_bytes, limits.memory_bytes, bytes),
    gauge("Cores, on average", cores, limits.cpu, (value) => String(Number(value.toFixed(2)))),
  );
}

/** @param {any} job @param {any} order */
function details(job, order) {
  const link = (/** @type {string} */ name, /** @type {string} */ value) =>
    h("div", null, h("a", { href: href("/jobs", { [name]: value }) }, value));
  const waited = Date.parse(job.started_at) - Date.parse(job.created_at);
  return facts([
    ["Queue", link("queue", job.queue)],
    [
      "Batch",
      order.batches.length > 0 &&
        order.batches.map((/** @type {string} */ id) => link("batch", id)),
    ],
    ["Template", order.template],
    [
      "Labels",
      Object.keys(job.labels).length > 0 && labels(job.labels, (label) => href("/jobs", { label })),
    ],
    ["Created", dateTime(job.created_at)],
    ["Due", job.due_at && time(job.due_at)],
    ["Waited", job.attempt === 1 && job.started_at && duration(Math.max(waited, 0))],
    ["Duration", job.started_at && took(job)],
    ["Finished", job.finished_at && dateTime(job.finished_at)],
    ["Exit code", job.exit_code],
    ["Signal", job.signal],
    ["Trace", job.traceparent && h("span", { class: "mono" }, job.traceparent.split("-")[1])],
  ]);
}

/** @param {any} job @param {any} order */
export function summary(job, order) {
  const lanes = Object.entries(job.lanes ?? {});
  return [
    order.command && card("Command", h("pre", { class: "command" }, order.command)),
    card("Details", details(job, order)),
    lanes.length > 0 &&
      card(
        "Lanes",
        facts(
          lanes.map(([name, lane]) => [
            name,
            [state(lane.state), ` ${cause(lane) || duration(lane.wall_ms)}`],
          ]),
        ),
      ),
    order.limits && card("Usage", usage(job, order.limits)),
  ];
}
