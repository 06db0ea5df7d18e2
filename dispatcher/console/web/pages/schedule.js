/** One schedule, with its coming and its past runs. */
import { go, href } from "../lib/address.js";
import { api, path } from "../lib/api.js";
import { button } from "../lib/controls.js";
import { dialog } from "../lib/dialogs.js";
import { h, patch, stylesheet } from "../lib/dom.js";
import { dateTime, relative, sentence } from "../lib/format.js";
import { live } from "../lib/live.js";
import { card, code, empty, facts, heading, notice, time } from "../lib/parts.js";
import { may } from "../lib/session.js";
import { table } from "../lib/table.js";
import { actions, condition, outcome } from "./schedule/parts.js";

/** @import { Entry, Schedule } from "./schedule/parts.js" */
/** @typedef {Schedule & {next: string[], history: Entry[], job?: object, pipeline?: object}} Whole */

await stylesheet("schedule");

/** @type {Record<string, string>} */
const OVERLAP = {
  skip: "Skip the tick",
  allow: "Run beside it",
  queue: "Run after it",
  replace: "Cancel it, then run",
};
/** @type {Record<string, string>} */
const CATCH_UP = { latest: "Run the latest tick", all: "Run every tick", none: "Run none" };

/** @param {Entry} entry */
function run({ id, kind, outcome, message }) {
  if (!id) return h("span", { class: "muted", title: message }, sentence(message ?? ""));
  const name = kind
    ? h("a", { class: "row-link mono", href: href(path`/${kind}s/${id}`) }, id)
    : h("span", { class: "mono muted" }, id);
  return [name, outcome === "manual" && h("small", null, " by hand")];
}

/** @param {Entry[]} history */
function pastRuns(history) {
  if (history.length === 0) return empty("clock", "It has not run yet");
  /** @type {import("../lib/table.js").Column<Entry>[]} */
  const columns = [
    { title: "Run", cell: run, class: "grow" },
    { title: "Result", cell: outcome },
    {
      title: "Scheduled for",
      cell: (entry) => dateTime(entry.scheduled_at),
      class: "number optional",
    },
    { title: "", cell: (entry) => time(entry.scheduled_at), class: "number muted" },
  ];
  return table("Past runs", columns, history, {
    key: (entry) => entry.outcome + entry.scheduled_at,
  });
}

/** @param {Whole} schedule */
function comingRuns({ next, paused }) {
  if (next.length === 0)
    return h("p", { class: "muted" }, paused ? "None while it is paused." : "None.");
  return facts(next.map((at) => [relative(at), h("time", { datetime: at }, dateTime(at))]));
}

/** @param {Whole} schedule */
function aside(schedule) {
  const { cron, timezone, overlap, catch_up, job, pipeline } = schedule;
  const rules = facts([
    ["When", h("code", null, cron)],
    ["Time zone", timezone],
    ["If one still runs", OVERLAP[overlap]],
    ["After an outage", CATCH_UP[catch_up]],
  ]);
  const work = job ?? pipeline;
  return h(
    "div",
    { class: "stack" },
    card("Next runs", comingRuns(schedule), h("small", null, "in your time zone")),
    card("Rules", rules),
    work && card(job ? "Job" : "Pipeline", code(JSON.stringify(work, null, 2))),
  );
}

/** @param {string} name */
function remove(name) {
  return dialog({
    title: `Delete ${name}?`,
    body: h("p", null, "Its history goes with it. Runs that have started go on."),
    submit: "Delete the schedule",
    isDangerous: true,
    run: async () => {
      await api.delete(path`/v1/schedules/${name}`);
      go(href("/schedules"));
    },
  });
}

/** @param {Whole} schedule */
function view(schedule) {
  const { name, problem, waiting_since, history } = schedule;
  const deleting =
    may("submit") && button("Delete", () => remove(name), { icon: "trash", look: "danger" });
  return [
    heading(name, {
      beside: condition(schedule),
      actions: [actions(schedule), deleting],
      parents: [["Schedules", href("/schedules")]],
    }),
    problem && notice("bad", h("strong", null, "A tick could not be sent: "), problem),
    waiting_since && notice("wait", `Ticks have been waiting since ${dateTime(waiting_since)}.`),
    h(
      "div",
      { class: "split schedule", "data-key": "body" },
      card("Past runs", pastRuns(history)),
      aside(schedule),
    ),
  ];
}

/** @param {import("../lib/address.js").Page} page */
export default async function ({ root, id, signal }) {
  await live(signal, async () =>
    patch(root, view(await api.get(path`/v1/schedules/${id}`, { signal }))),
  );
}
