/** Lists of what a project keeps by name: templates, keys and secrets. */
import { api, listAll } from "./api.js";
import { button, searchBox } from "./controls.js";
import { dialog } from "./dialogs.js";
import { h, patch } from "./dom.js";
import { count } from "./format.js";
import { live } from "./live.js";
import { card, empty } from "./parts.js";
import { pager, table } from "./table.js";

/** @import { Child } from "./dom.js" */
/** @import { Column } from "./table.js" */

const ROWS_MAX = 200;
const EVERY_MS = 30_000;

/**
 * The rows whose `name` holds the text, and only so many of them.
 * @param {string} label @param {Column<any>[]} columns @param {any[]} rows @param {string} text
 * @param {Parameters<typeof table<any>>[3]} options
 */
export function narrowedTable(label, columns, rows, text, options) {
  const wanted = text.trim().toLowerCase();
  const found = rows.filter(({ name }) => name.toLowerCase().includes(wanted));
  if (!found.length) return empty("search", "No name matches");
  const more = `The first ${ROWS_MAX} of ${count(found.length)}. Search for the others.`;
  return [
    table(label, columns, found.slice(0, ROWS_MAX), options),
    found.length > ROWS_MAX && pager(more, null, null),
  ];
}

/**
 * @param {import("./address.js").Page} page @param {string} kind as in /v1/KIND
 * @param {Column<any>[]} columns @param {() => Child} nothing @param {(row: any) => string} [href]
 */
export async function showEntries({ root, signal }, kind, columns, nothing, href) {
  /** @type {any[]} */
  let rows = [];
  let text = "";
  const list = h("div");
  const box = searchBox("Search by name", { oninput });
  function draw() {
    const found = narrowedTable(kind, columns, rows, text, { key: ({ name }) => name, href });
    patch(list, card(null, rows.length ? found : nothing()));
    box.hidden = !rows.length;
  }
  function oninput(/** @type {any} */ { target }) {
    text = target.value;
    draw();
  }
  async function load() {
    rows = await listAll(`/v1/${kind}`, kind, signal);
    draw();
  }
  root.append(h("div", { class: "row" }, box), list);
  await live(signal, load, EVERY_MS);
}

/**
 * Asks first. `outcome` follows the name in a sentence.
 * @param {string} verb @param {string} name @param {string} route @param {string} outcome
 */
export function deleteButton(verb, name, route, outcome) {
  const ask = () =>
    dialog({
      title: `${verb} ${name}?`,
      body: h("p", null, h("code", null, name), " ", outcome),
      submit: verb,
      isDangerous: true,
      run: () => api.delete(route),
    });
  return button(`${verb} ${name}`, ask, { icon: "trash", look: "quiet small bare" });
}
