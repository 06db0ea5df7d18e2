/** The overview's row of figures. */
import { href } from "../../lib/address.js";
import { h } from "../../lib/dom.js";
import { count, duration } from "../../lib/format.js";

/** @import { Bucket } from "./charts.js" */
/** @import { Queue } from "../../lib/fleet.js" */

const percent = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 3 });

/** @param {string} title @param {string} value @param {string} about @param {string} [state] of the jobs that it leads to */
function figure(title, value, about, state) {
  const props = { class: "card figure", href: state && href("/jobs", { state }) };
  return h(
    state ? "a" : "div",
    props,
    h("span", { class: "muted" }, title),
    h("strong", { class: "number" }, value),
    h("small", null, about),
  );
}

/** @param {Bucket} total @param {Queue[]} queues @param {string} range */
export function figures({ succeeded, failed, running, wait_ms, run_ms }, queues, range) {
  const now = (/** @type {"waiting" | "running" | "delayed"} */ what) =>
    count(queues.reduce((sum, queue) => sum + queue[what], 0));
  const share = failed ? `${percent.format(failed / (succeeded + failed))} ` : "";
  return h(
    "div",
    { class: "figures" },
    figure("Running", now("running"), `up to ${count(running)} in ${range}`, "running"),
    figure("Waiting", now("waiting"), `and ${now("delayed")} delayed`, "queued"),
    figure("Succeeded", count(succeeded), `in the last ${range}`, "succeeded"),
    figure("Failed", count(failed), `${share}in the last ${range}`, "failed"),
    figure("Median wait", duration(wait_ms.p50), `p95 ${duration(wait_ms.p95)}`),
    figure("Median run time", duration(run_ms.p50), `p95 ${duration(run_ms.p95)}`),
  );
}
