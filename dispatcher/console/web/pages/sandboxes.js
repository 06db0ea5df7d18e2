/** The live sandboxes. */
import { go, href, hrefWith } from "../lib/address.js";
import { api, path } from "../lib/api.js";
import { button, searchBox, tabs } from "../lib/controls.js";
import { h, patch, stylesheet } from "../lib/dom.js";
import { NOTHING } from "../lib/format.js";
import { live } from "../lib/live.js";
import { card, code, empty, heading, labels, time } from "../lib/parts.js";
import { may } from "../lib/session.js";
import { pager, table } from "../lib/table.js";
import { createButton, discard, sandboxState } from "./sandbox/life.js";

await stylesheet("sandbox");

const PAGE = 50;

/** @type {Record<string, {label: string, filter: import("../lib/api.js").Query}>} */
const VIEWS = {
  "": { label: "Live", filter: {} },
  running: { label: "Running", filter: { state: "running" } },
  paused: { label: "Paused", filter: { state: "paused" } },
  past: { label: "Past", filter: { past: true } },
};

/** @param {any} sandbox */
const discardButton = ({ id, state }) =>
  may("submit") &&
  state !== "ended" &&
  button(`Discard ${id}`, () => discard(id), { icon: "trash", look: "quiet small bare" });

/** @type {import("../lib/table.js").Column<any>[]} */
const COLUMNS = [
  { title: "Sandbox", class: "mono", cell: (each) => each.id },
  { title: "State", cell: sandboxState },
  { title: "Template", class: "optional name", cell: (each) => each.template },
  {
    title: "Labels",
    class: "grow optional",
    cell: (each) => labels(each.labels, (label) => hrefWith({ label, cursor: null })),
  },
  {
    title: "Size",
    class: "optional",
    cell: ({ limits }) => `${limits.cpu} CPU · ${limits.memory}`,
  },
  { title: "Created", class: "optional", cell: (each) => time(each.created_at) },
  {
    title: "Expires",
    class: "optional",
    cell: (each) => (each.state === "running" ? time(each.expires_at) : NOTHING),
  },
  { title: "", class: "actions optional", cell: discardButton },
];

/** @param {string} view @param {string[]} wanted labels */
function filters(view, wanted) {
  const items = Object.entries(VIEWS).map(([state, { label }]) => ({
    label,
    href: hrefWith({ state, cursor: null }),
    isCurrent: state === view,
  }));
  function onsubmit(/** @type {any} */ event) {
    event.preventDefault();
    const words = event.target.elements.words.value.match(/\S+/g) ?? [];
    const isId = words.length === 1 && !words[0].includes("=");
    go(isId ? href(path`/sandboxes/${words[0]}`) : hrefWith({ label: words, cursor: null }));
  }
  const box = searchBox("An id, or labels as NAME=VALUE", {
    name: "words",
    value: wanted.join(" "),
  });
  return h("form", { class: "row", onsubmit }, tabs("State", items, "segments"), box);
}

/** @param {boolean} isFiltered */
function nothing(isFiltered) {
  if (isFiltered) return empty("search", "No sandbox matches");
  const about = "A live sandbox is one that you keep for a while, to run commands and servers in.";
  const example = code("mayfly sandbox create --lifetime 10m");
  return empty("sandboxes", "No live sandboxes", h("p", null, about), example);
}

/** @param {import("../lib/address.js").Page} page */
export default async function sandboxesPage({ root, query, signal }) {
  const view = Object.keys(VIEWS).find((name) => name === query.get("state")) ?? "";
  const [label, from] = [query.getAll("label"), query.get("cursor")];
  const list = h("div");
  root.append(heading("Sandboxes", { actions: createButton() }), filters(view, label), list);
  await live(signal, async () => {
    const asked = { ...VIEWS[view].filter, label, limit: PAGE, cursor: from };
    const { sandboxes, cursor } = await api.get("/v1/sandboxes", { query: asked, signal });
    const rows = table("Sandboxes", COLUMNS, sandboxes, {
      key: ({ id }) => id,
      href: ({ id }) => href(path`/sandboxes/${id}`),
    });
    const summary = sandboxes.length === 1 ? "1 sandbox" : `${sandboxes.length} sandboxes`;
    const pages = pager(
      summary,
      from && hrefWith({ cursor: null }),
      cursor && hrefWith({ cursor }),
    );
    const isEmpty = !sandboxes.length && !from && !cursor;
    patch(list, card(null, isEmpty ? nothing(Boolean(view || label.length)) : [rows, pages]));
  });
}
