/** A sandbox's state, and the ways to make and change one. */
import { go, href } from "../../lib/address.js";
import { api, listAll, path } from "../../lib/api.js";
import { button, field, select } from "../../lib/controls.js";
import { dialog, toast } from "../../lib/dialogs.js";
import { h } from "../../lib/dom.js";
import { badge, state } from "../../lib/parts.js";
import { may } from "../../lib/session.js";

/** @param {{state: string}} sandbox */
export function sandboxState({ state: name }) {
  if (name === "running") return badge(name, "good", "play");
  if (name === "starting" || name === "pausing") return badge(name, "busy", "running");
  if (name === "lost") return badge(name, "bad", "warning");
  return name === "ended" ? badge(name, "idle", "cancelled") : state(name);
}

/** @param {string} name @param {Record<string, unknown>} [props] */
const input = (name, props) =>
  h("input", { name, autocomplete: "off", spellcheck: "false", ...props });

/** The members that were filled in. @param {Record<string, unknown>} values */
const filled = (values) => Object.fromEntries(Object.entries(values).filter(([, value]) => value));

/** @param {string} text NAME=VALUE, between spaces */
function labelsOf(text) {
  const pairs = (text.match(/\S+/g) ?? []).map((pair) => pair.split(/=(.*)/));
  if (pairs.some((pair) => pair.length < 2)) throw new Error("Each label must be NAME=VALUE.");
  return Object.fromEntries(pairs);
}

/** @param {string[]} templates @param {string} chosen */
function orderFields(templates, chosen) {
  const usual = { placeholder: "The project's" };
  const expiries = /** @type {[string, string][]} */ ([
    ["pause", "Pause, and keep its files"],
    ["kill", "Discard"],
  ]);
  return [
    field("Template", select({ name: "template" }, templates, chosen)),
    h(
      "div",
      { class: "grid pairs" },
      field("Lifetime", input("lifetime", { value: "30m", required: true })),
      field("When that is over", select({ name: "on_expiry" }, expiries)),
      field("Cores", input("cpu", { ...usual, type: "number", min: 0, step: "any" })),
      field("Memory", input("memory", usual)),
      field("Disk", input("disk", usual)),
      field("Network", select({ name: "network" }, ["none", "internet"])),
    ),
    field("Labels", input("labels", { placeholder: "team=search branch=main" })),
  ];
}

/** @param {string} chosen a template */
async function create(chosen) {
  const names = (await listAll("/v1/templates", "templates")).map(({ name }) => name);
  /** @param {Record<string, string>} values */
  async function run({ cpu, memory, disk, labels, ...order }) {
    const limits = filled({ cpu: Number(cpu), memory, disk });
    const json = { ...order, limits, labels: labelsOf(labels) };
    const { id } = await api.post("/v1/sandboxes", { json });
    go(href(path`/sandboxes/${id}`, { tab: "terminal" }));
  }
  const body = orderFields([...new Set([...names, chosen])], chosen);
  await dialog({ title: "New sandbox", body, submit: "Create", run });
}

/** @param {string} [template] @param {string} [look] */
export function createButton(template = "base", look = "primary") {
  return may("submit") && button("New sandbox", () => create(template), { icon: "plus", look });
}

/** @param {string} route */
function extend(route) {
  const lifetime = input("lifetime", { value: "1h", required: true });
  const body = field("Lifetime", lifetime, "It counts from now, so it can also shorten.");
  const run = (/** @type {object} */ json) => api.post(`${route}/extend`, { json });
  return dialog({ title: "Extend", body, submit: "Extend", run });
}

/** @param {string} route */
function snapshot(route) {
  const about =
    "Its files become a template. It stands still while they are stored, and then runs on.";
  const body = [h("p", null, about), field("Name", input("name", { placeholder: "Optional" }))];
  async function run(/** @type {Record<string, string>} */ values) {
    const { name } = await api.post(`${route}/snapshots`, { json: filled(values) });
    toast(`Saved as the template ${name}`);
  }
  return dialog({ title: "Take a snapshot", body, submit: "Save", run });
}

/** @param {string} id */
export function discard(id) {
  const words = " ends, and its files are gone for good. Its snapshots stay.";
  return dialog({
    title: "Discard this sandbox?",
    body: h("p", null, h("code", null, id), words),
    submit: "Discard",
    isDangerous: true,
    run: () => api.delete(path`/v1/sandboxes/${id}`),
  });
}

/** The buttons for what can be done to it now. @param {{id: string, state: string}} sandbox */
export function lifeButtons({ id, state: name }) {
  if (!may("submit") || name === "ended") return null;
  const route = path`/v1/sandboxes/${id}`;
  return [
    name === "running" && [
      button("Extend", () => extend(route), { icon: "clock" }),
      button("Snapshot", () => snapshot(route), { icon: "templates" }),
      button("Pause", () => api.post(`${route}/pause`), { icon: "pause" }),
    ],
    (name === "paused" || name === "lost") &&
      button("Resume", () => api.post(`${route}/resume`), { icon: "play", look: "primary" }),
    button("Discard", () => discard(id), { icon: "trash", look: "danger" }),
  ];
}
