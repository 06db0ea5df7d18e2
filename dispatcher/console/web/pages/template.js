/** One template, by its name or its id. */
import { href } from "../lib/address.js";
import { api, path } from "../lib/api.js";
import { h, stylesheet } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { badge, card, code, facts, heading, time } from "../lib/parts.js";
import { table } from "../lib/table.js";
import { createButton } from "./sandbox/life.js";

await stylesheet("sandbox");

/** @param {string | undefined} text */
const mono = (text) => text && h("code", null, text);

/** @type {import("../lib/table.js").Column<any>[]} */
const LAYER_COLUMNS = [
  { title: "#", class: "muted", cell: ({ number }) => number },
  { title: "Blob", class: "mono grow", cell: ({ blob }) => blob },
  {
    title: "",
    class: "optional",
    cell: ({ base, snapshot }) => (base ? badge("base") : snapshot && badge("snapshot", "busy")),
  },
  { title: "Size", class: "number", cell: ({ size }) => bytes(size) },
];

/** @param {any} template */
function details({ id, size, updated_at, sandbox, manifest }) {
  return facts([
    ["Id", mono(id)],
    ["Size", `${bytes(size)}, compressed`],
    ["Updated", updated_at && time(updated_at)],
    ["Snapshot of", sandbox && h("a", { href: href(path`/sandboxes/${sandbox}`) }, sandbox)],
    ["User", mono(manifest.user)],
    ["Folder", mono(manifest.workdir)],
    ["Start", mono(manifest.start)],
    ["Ready", mono(manifest.ready)],
  ]);
}

/** @param {import("../lib/address.js").Page} page */
export default async function templatePage({ root, id, signal }) {
  const template = await api.get(path`/v1/templates/${id}`, { signal });
  /** @type {{layers: object[], env?: Record<string, string>}} */
  const { layers, env = {} } = template.manifest;
  const numbered = layers.map((layer, index) => ({ ...layer, number: index + 1 }));
  const rows = table("Layers", LAYER_COLUMNS, numbered, { key: ({ number }) => String(number) });
  const variables = Object.entries(env).map((pair) => pair.join("="));
  const wide = [
    card("Layers, lowest first", rows),
    variables.length > 0 && card("Variables", code(variables.join("\n"))),
  ];
  root.append(
    heading(id, { parents: [["Templates", href("/templates")]], actions: createButton(id) }),
    h(
      "div",
      { class: "split" },
      h("div", { class: "stack" }, wide),
      card("Details", details(template)),
    ),
  );
}
