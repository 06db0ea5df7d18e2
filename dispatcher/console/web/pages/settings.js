/** The project's settings, to read. */
import { api, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { NOTHING, count } from "../lib/format.js";
import { card, code, facts, heading } from "../lib/parts.js";
import { session } from "../lib/session.js";
import { table } from "../lib/table.js";

/** A setting of any shape, on one line. @param {any} value @returns {string} */
function inline(value) {
  if (typeof value !== "object") return String(value);
  if (Array.isArray(value)) return value.map(inline).join(", ");
  const members = Object.entries(value).map(([name, member]) => `${name}: ${inline(member)}`);
  return members.filter((member) => !member.endsWith(": ")).join("; ");
}

/** @param {any} value each of a list gets a line @param {string} otherwise */
function lines(value, otherwise = "None") {
  const items = [value ?? []].flat().map((item) => h("div", { class: "mono" }, inline(item)));
  return items.length ? items : h("span", { class: "muted" }, otherwise);
}

/** @param {{default?: any, max?: any}} limits */
function limitsTable({ default: usual = {}, max = {} }) {
  /** @type {import("../lib/table.js").Column<string>[]} */
  const columns = [
    { title: "Limit", class: "mono grow", cell: (name) => name },
    { title: "Default", class: "number", cell: (name) => usual[name] ?? NOTHING },
    { title: "Most", class: "number", cell: (name) => max[name] ?? NOTHING },
  ];
  const names = Object.keys({ ...usual, ...max });
  if (!names.length) return h("p", { class: "muted" }, "A job's own defaults, and no most.");
  return table("Limits", columns, names, { key: (name) => name });
}

/** @param {import("../lib/address.js").Page} page */
export default async function settingsPage({ root, signal }) {
  const project = await api.get(path`/v1/projects/${session.project}`, { signal });
  const { running, waiting, sandboxes = running } = project.quotas ?? {};
  const most = (/** @type {number | undefined} */ quota) => (quota ? count(quota) : "No limit");
  const quotas = facts([
    ["Running jobs", most(running)],
    ["Waiting jobs", most(waiting)],
    ["Live sandboxes", most(sandboxes)],
  ]);
  const reach = facts([
    ["Weakest runtime", lines(project.runtime)],
    ["Widest network", lines(project.network)],
    ["Internal hosts", lines(project.allow_private)],
  ]);
  const others = facts([
    ["Webhook", lines(project.webhook)],
    ["Buckets", lines(project.buckets)],
    ["Warm pools", lines(project.warm)],
  ]);
  const about = ["The operator changes them with ", h("code", null, "mayfly project apply"), "."];
  root.append(
    heading("Settings", { about }),
    h("div", { class: "grid" }, card("Quotas", quotas), card("Isolation", reach)),
    h(
      "div",
      { class: "grid" },
      card("Limits", limitsTable(project.limits ?? {})),
      card("Services", others),
    ),
    card("As a document", code(JSON.stringify(project, null, 2))),
  );
}
