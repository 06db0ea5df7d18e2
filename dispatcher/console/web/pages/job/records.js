/** A job's tabs that only show what is on record. */
import { href } from "../../lib/address.js";
import { api, path, request } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { bytes } from "../../lib/format.js";
import { card, code, empty, time } from "../../lib/parts.js";
import { may } from "../../lib/session.js";
import { table } from "../../lib/table.js";
import { standing, took } from "../../lib/work.js";

/** @import { Subject } from "../job.js" */

/** Keeps a number as it was written, so that none is rounded. @type {(key: string, value: any, context?: any) => any} */
const exactly = (_, value, context) =>
  typeof value === "number" && context ? /** @type {any} */ (JSON).rawJSON(context.source) : value;

/** @param {Subject} subject */
export async function resultTab({ job, signal }) {
  if (job.result === null) {
    return card(
      null,
      empty(
        "file",
        "No result",
        h("p", null, "The JSON that a job writes to /job/result.json appears here."),
      ),
    );
  }
  const text = await (await request("GET", path`/v1/jobs/${job.id}`, { signal })).text();
  return code(JSON.stringify(JSON.parse(text, exactly).result, null, 2));
}

/** @param {Subject} subject */
export function documentTab({ job, order }) {
  if (order.document) return code(JSON.stringify(order.document, null, 2));
  const why =
    job.state === "succeeded"
      ? "A job's document is kept until it succeeds."
      : may("submit")
        ? "No worker has read it from Kafka yet."
        : "It takes a key with the scope submit, since it holds the job's variables.";
  return card(null, empty("file", "No document", h("p", null, why)));
}

/** @param {Subject} subject */
export async function attemptsTab({ job, signal }) {
  const { attempts } = await api.get(path`/v1/jobs/${job.id}/attempts`, { signal });
  if (job.state === "running" && attempts.at(-1)?.attempt !== job.attempt) attempts.push(job);
  if (attempts.length === 0) return card(null, empty("clock", "It has not started"));
  /** @type {import("../../lib/table.js").Column<any>[]} */
  const columns = [
    { title: "Attempt", cell: ({ attempt }) => `Attempt ${attempt}` },
    { title: "State", cell: standing },
    {
      title: "Message",
      cell: ({ message }) => h("span", { title: message }, message),
      class: "grow optional muted",
    },
    {
      title: "Memory",
      cell: ({ usage }) => bytes(usage?.peak_memory_bytes || null),
      class: "number optional",
    },
    { title: "Duration", cell: took, class: "number" },
    {
      title: "Started",
      cell: ({ started_at }) => time(started_at),
      class: "number optional muted",
    },
  ];
  const logs = (/** @type {any} */ { attempt }) => href(path`/jobs/${job.id}`, { attempt });
  return card(
    null,
    table("Attempts", columns, attempts.reverse(), { key: ({ attempt }) => attempt, href: logs }),
  );
}
