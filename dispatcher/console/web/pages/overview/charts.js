/** The overview's charts. */
import { logarithmic } from "../../lib/axes.js";
import { chart, legend } from "../../lib/chart.js";
import { h } from "../../lib/dom.js";
import { capital, duration } from "../../lib/format.js";
import { card, toneOf } from "../../lib/parts.js";
import { cause } from "../../lib/work.js";

/** @import { Chart, Series } from "../../lib/chart.js" */
/**
 * @typedef {Record<"p50" | "p95" | "p99", number | null>} Percentiles
 * @typedef {Record<"succeeded" | "failed" | "cancelled" | "retried" | "waiting" | "running", number>
 *   & {at: string, reasons: Record<string, number>, wait_ms: Percentiles, run_ms: Percentiles}} Bucket
 */

const REASON_TONES = ["bad", "wait", "violet"];

/** @param {Bucket[]} buckets @returns {Series[]} */
function endings(buckets) {
  return /** @type {const} */ (["succeeded", "failed", "cancelled", "retried"]).map((name) => ({
    name: capital(name),
    tone: name === "retried" ? "wait" : toneOf(name),
    look: "bars",
    values: buckets.map((bucket) => bucket[name]),
  }));
}

/** @param {Bucket[]} buckets @returns {Series[]} */
function levels(buckets) {
  return [
    { name: "Waiting", tone: "wait", look: "area", values: buckets.map(({ waiting }) => waiting) },
    { name: "Running", tone: "busy", look: "line", values: buckets.map(({ running }) => running) },
  ];
}

/** @param {Percentiles[]} times @returns {Omit<Chart, "label" | "from" | "stepMs">} */
function latency(times) {
  const tones = /** @type {const} */ ([
    ["p99", "pink"],
    ["p95", "violet"],
    ["p50", "accent"],
  ]);
  return {
    series: tones.map(([name, tone]) => ({
      name,
      tone,
      look: "line",
      values: times.map((each) => each[name]),
    })),
    format: duration,
    scale: logarithmic,
  };
}

/** The commonest reasons, and the rest as one. @param {Bucket[]} buckets @param {Bucket} total @returns {Series[]} */
function failures(buckets, { reasons, failed }) {
  const named = Object.keys(reasons)
    .sort((a, b) => reasons[b] - reasons[a] || a.localeCompare(b))
    .slice(0, REASON_TONES.length);
  const rest = (/** @type {Pick<Bucket, "failed" | "reasons">} */ bucket) =>
    named.reduce((left, reason) => left - (bucket.reasons[reason] ?? 0), bucket.failed);
  /** @type {Series[]} */
  const series = named.map((reason, rank) => ({
    name: capital(cause({ reason })),
    tone: REASON_TONES[rank],
    look: "bars",
    values: buckets.map((bucket) => bucket.reasons[reason] ?? 0),
  }));
  if (failed === 0 || rest({ failed, reasons }) > 0) {
    series.push({
      name: failed ? "Other" : "Failed",
      tone: failed ? "idle" : "bad",
      look: "bars",
      values: buckets.map(rest),
    });
  }
  return series;
}

/** @param {{step_ms: number, total: Bucket, buckets: Bucket[]}} stats */
export function charts({ step_ms: stepMs, total, buckets }) {
  const each = `per ${duration(stepMs)}`;
  /** @param {string} label @param {string} unit @param {Omit<Chart, "label" | "from" | "stepMs">} what */
  function shown(label, unit, what) {
    const title = [label, " ", h("small", null, unit)];
    return card(title, [
      chart({ label, from: Date.parse(total.at), stepMs, ...what }),
      legend(what.series),
    ]);
  }
  return h(
    "div",
    { class: "charts" },
    shown("Throughput", `jobs ${each}`, { series: endings(buckets), nothing: "No job ended" }),
    shown("Backlog", "most jobs at once", { series: levels(buckets), nothing: "No job waited" }),
    shown("Wait", "from due to started", {
      ...latency(buckets.map(({ wait_ms }) => wait_ms)),
      nothing: "No job started",
    }),
    shown("Run time", "of an attempt", {
      ...latency(buckets.map(({ run_ms }) => run_ms)),
      nothing: "No job ran",
    }),
    shown("Failures", `jobs ${each}`, {
      series: failures(buckets, total),
      nothing: "No job failed",
    }),
  );
}
