/** What jobs, batches and pipelines have in common. */
import { href, hrefWith } from "./address.js";
import { api, path } from "./api.js";
import { button, tabs } from "./controls.js";
import { dialog } from "./dialogs.js";
import { h, stylesheet } from "./dom.js";
import { NOTHING, capital, count, duration, plural, sentence } from "./format.js";
import { labels, meter, notice, state, time, toneOf } from "./parts.js";
import { may } from "./session.js";
import { pager, table } from "./table.js";

await stylesheet("work");

/**
 * A job's entry in a listing. A pipeline's has the same, down to `finished_at`.
 * @typedef {object} Work
 * @property {string} id
 * @property {string} state
 * @property {string | null} reason
 * @property {Record<string, string>} labels
 * @property {string} created_at
 * @property {string | null} started_at
 * @property {string | null} finished_at
 * @property {string | null} [due_at]
 * @property {string} [queue]
 * @property {number} [attempt]
 * @property {number | null} [exit_code]
 * @property {{fraction: number | null, message: string | null} | null} [progress]
 */
/** @typedef {Record<string, number>} Counts of jobs, by state */

export const PAGE_SIZE = 50;
const STATES = ["queued", "running", "succeeded", "failed", "cancelled"];

/** @param {{state: string}} work */
export const isFinal = ({ state }) => state !== "queued" && state !== "running";

/** @param {string} id */
export const jobHref = (id) => href(path`/jobs/${id}`);

/** How long it ran, or has so far. @param {Work} work */
export function took({ state, started_at, finished_at }) {
  if (!started_at || state === "queued") return NOTHING;
  const end = finished_at ? Date.parse(finished_at) : Date.now();
  return duration(Math.max(end - Date.parse(started_at), 0));
}

/** "exit 3", "out of memory" @param {{reason: string | null, exit_code?: number | null}} work */
export function cause({ reason, exit_code }) {
  return reason === "exit" && exit_code
    ? `exit ${exit_code}`
    : (reason?.replaceAll("_", " ") ?? "");
}

/** Its state, and what there is to add to that. @param {Work} work */
export function standing(work) {
  const { progress, due_at } = work;
  const bar =
    typeof progress?.fraction === "number" && meter("Progress", progress.fraction, "busy");
  const more = bar || (due_at ? ["due ", time(due_at)] : cause(work));
  return h(
    "div",
    { class: "standing" },
    state(work.state),
    h("span", { class: "muted optional" }, more),
  );
}

/** @param {Work & {message: string | null}} work */
export function verdict(work) {
  if (!work.message) return null;
  // An exit's message has its code already.
  const title = work.reason &&
    work.reason !== "exit" && [h("strong", null, capital(cause(work)), ":"), " "];
  return notice(
    work.state === "failed" ? "bad" : "idle",
    title,
    title ? work.message : sentence(work.message),
  );
}

/** A bar with a stretch for each state. @param {Counts} counts */
export function tally(counts) {
  const shown = ["succeeded", "failed", "cancelled", "running", "queued"].filter(
    (name) => counts[name],
  );
  const label = shown.map((name) => `${count(counts[name])} ${name}`).join(", ") || "No jobs";
  const stretches = shown.map((name) =>
    h("span", { "data-key": name, class: toneOf(name), style: { "flex-grow": counts[name] } }),
  );
  return h(
    "div",
    { class: "meter tally", role: "img", "aria-label": label, title: label },
    stretches,
  );
}

/** The filter by state. @param {string | null} chosen @param {Counts} [counts] */
export function stateFilter(chosen, counts) {
  const items = [null, ...STATES].map((name) => ({
    label: capital(name ?? "all"),
    href: hrefWith({ state: name, cursor: null }),
    isCurrent: name === chosen,
    count: counts && name ? count(counts[name]) : undefined,
  }));
  return tabs("State", items, "segments");
}

/**
 * @param {"jobs" | "pipelines"} kind @param {Work[]} rows
 * @param {(pair: string) => string} [labelHref] where a label leads
 */
export function workTable(kind, rows, labelHref = (label) => href(`/${kind}`, { label })) {
  /** @type {import("./table.js").Column<Work>[]} */
  const ofJobs = [
    { title: "Queue", cell: (job) => job.queue, class: "optional" },
    { title: "Attempt", cell: (job) => job.attempt || NOTHING, class: "number optional" },
  ];
  /** @type {import("./table.js").Column<Work>[]} */
  const columns = [
    { title: kind === "jobs" ? "Job" : "Pipeline", cell: ({ id }) => id, class: "mono id" },
    { title: "State", cell: standing },
    { title: "Labels", cell: (work) => labels(work.labels, labelHref), class: "grow optional" },
    ...(kind === "jobs" ? ofJobs : []),
    { title: "Duration", cell: took, class: "number optional" },
    { title: "Created", cell: (work) => time(work.created_at), class: "number muted" },
  ];
  return table(kind, columns, rows, {
    key: ({ id }) => id,
    href: ({ id }) => href(`/${kind}${path`/${id}`}`),
  });
}

/** @param {URLSearchParams} query @param {number} shown @param {string} noun @param {string | null} next a cursor */
export function workPager(query, shown, noun, next) {
  return pager(
    `${plural(shown, noun)}${next ? ", and more to look through" : ""}`,
    query.has("cursor") && hrefWith({ cursor: null }),
    next && hrefWith({ cursor: next }),
  );
}

/** Cancel or Retry, whichever it can take. @param {"job" | "pipeline"} kind @param {Work} work */
export function steering(kind, { id, state }) {
  const send = (/** @type {string} */ verb) =>
    api.post(`/v1/${kind}s${path`/${id}`}/${verb}`, {
      query: kind === "pipeline" ? { jobs: false } : {},
    });
  const cancel = () =>
    dialog({
      title: `Cancel this ${kind}?`,
      body: h(
        "p",
        null,
        "What waits will not start, and what runs is told to stop and then killed.",
      ),
      submit: `Cancel the ${kind}`,
      isDangerous: true,
      run: () => send("cancel"),
    });
  if (!may("submit") || state === "succeeded") return null;
  if (!isFinal({ state })) return button("Cancel", cancel, { icon: "cancelled", look: "danger" });
  // A pipeline's job is only retried through its pipeline.
  return !id.includes("~") && button("Retry", () => send("retry"), { icon: "retry" });
}
