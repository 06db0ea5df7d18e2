/** What the list of schedules and one schedule's page both show. */
import { href } from "../../lib/address.js";
import { api, path } from "../../lib/api.js";
import { button } from "../../lib/controls.js";
import { toast } from "../../lib/dialogs.js";
import { h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { badge, state } from "../../lib/parts.js";
import { may } from "../../lib/session.js";
import { cause } from "../../lib/work.js";

/**
 * @typedef {{outcome: string, scheduled_at: string, last_scheduled_at: string, count: number | null,
 *   message: string | null, id: string | null, kind: string | null, state: string | null,
 *   reason: string | null}} Entry of its history
 * @typedef {{name: string, cron: string, timezone: string, overlap: string, catch_up: string,
 *   paused: boolean, next_at: string | null, waiting_since: string | null, problem: string | null,
 *   last: Entry | null}} Schedule
 */

/** @param {Schedule} schedule */
export function condition({ paused, problem, waiting_since }) {
  if (paused) return state("paused");
  if (problem) return badge("stuck", "bad", "warning");
  return waiting_since ? badge("behind", "wait", "clock") : badge("active", "good");
}

/** What came of a tick, or of a row of them. @param {Entry} entry */
export function outcome(entry) {
  const several =
    entry.count === 1 ? "" : `${entry.count ? count(entry.count) : "over 1,000"} times`;
  const tone = entry.id || entry.outcome === "skipped" ? "idle" : "bad";
  const shown = entry.state
    ? state(entry.state)
    : badge(entry.id ? "expired" : entry.outcome, tone);
  return h(
    "div",
    { class: "standing" },
    shown,
    h("span", { class: "muted optional" }, cause(entry) || several),
  );
}

/** Run now, and pause or resume. @param {Schedule} schedule @param {string} [look] */
export function actions({ name, paused }, look) {
  const send = (/** @type {string} */ verb) => api.post(path`/v1/schedules/${name}/${verb}`);
  const run = async () => toast(`Started ${(await send("run")).id}`);
  const toggle = () => send(paused ? "resume" : "pause");
  return (
    may("submit") && [
      button("Run now", run, { icon: "retry", look }),
      button(paused ? "Resume" : "Pause", toggle, { icon: paused ? "play" : "pause", look }),
    ]
  );
}

/** @param {string} name */
export const scheduleHref = (name) => href(path`/schedules/${name}`);
