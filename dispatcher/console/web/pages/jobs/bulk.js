/** Cancelling and retrying every job that a filter finds, on this page or not. */
import { api } from "../../lib/api.js";
import { button } from "../../lib/controls.js";
import { dialog, toast } from "../../lib/dialogs.js";
import { h } from "../../lib/dom.js";
import { plural } from "../../lib/format.js";
import { facts } from "../../lib/parts.js";
import { may } from "../../lib/session.js";

/** @typedef {{state: string | null, queue: string | null, batch: string | null, label: string[]}} Filter */

/** @param {"cancel" | "retry"} verb @param {Filter} filter */
async function confirm(verb, filter) {
  const [action, done] = verb === "cancel" ? ["Cancel", "Cancelled"] : ["Retry", "Retried"];
  const progress = h("p", { role: "status", class: "muted" });
  let total = 0;
  async function run() {
    let cursor = null;
    do {
      const answer = await api.post(`/v1/jobs/${verb}`, { query: { ...filter, cursor } });
      total += answer.count;
      cursor = answer.cursor;
      progress.textContent = `${done} ${plural(total, "job")} so far. Closing this stops it.`;
    } while (cursor && progress.isConnected);
    toast(`${done} ${plural(total, "job")}`);
  }
  const conditions = facts([
    ["State", filter.state ?? (verb === "cancel" ? "queued or running" : "failed")],
    ["Queue", filter.queue],
    ["Batch", filter.batch],
    ["Labels", filter.label.join(", ")],
  ]);
  await dialog({
    title: `${action} every job that matches?`,
    body: [h("p", null, "This takes in those on other pages too."), conditions, progress],
    submit: `${action} the jobs`,
    isDangerous: verb === "cancel",
    run,
  });
}

/** @param {Filter} filter */
export function bulkActions(filter) {
  const offers = (/** @type {string[]} */ states) =>
    may("submit") && (!filter.state || states.includes(filter.state));
  const isStep = filter.batch?.includes("~");
  return [
    offers(["failed", "cancelled"]) &&
      !isStep &&
      button("Retry all…", () => confirm("retry", filter), { icon: "retry" }),
    offers(["queued", "running"]) &&
      button("Cancel all…", () => confirm("cancel", filter), { icon: "cancelled", look: "danger" }),
  ];
}
