/** A sandbox's folders and files, as its user sees them. */
import { hrefWith } from "../../lib/address.js";
import { api } from "../../lib/api.js";
import { button, field, searchBox } from "../../lib/controls.js";
import { dialog, messageOf, toast } from "../../lib/dialogs.js";
import { h, patch } from "../../lib/dom.js";
import { deleteButton, narrowedTable } from "../../lib/entries.js";
import { bytes, legible, plural } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { refresh } from "../../lib/live.js";
import { card, empty, time } from "../../lib/parts.js";
import { contents } from "./file.js";
import { asPlace, at, isFile, isFolder, peekAt, placeOf, save, trail } from "./paths.js";

/** A folder with more is read again only after a change from here, or on request. */
const WATCHED_ENTRIES_MAX = 1000;

/** @param {any} entry */
function nameOf(entry) {
  const target = entry.target && h("span", { class: "muted" }, " → ", legible(entry.target));
  return [icon(isFolder(entry) ? "folder" : "file"), h("bdi", null, legible(entry.name)), target];
}

/** @param {string} route @returns {import("../../lib/table.js").Column<any>[]} */
function columns(route) {
  /** @param {any} entry */
  function actions(entry) {
    const name = legible(entry.name);
    const options = /** @type {const} */ ({ icon: "download", look: "quiet small bare" });
    const outcome = `is gone for good${entry.type === "folder" ? ", with all that it holds" : ""}.`;
    return [
      (isFile(entry) || isFolder(entry)) &&
        button(`Download ${name}`, () => save(route, entry), options),
      deleteButton("Delete", name, at(`${route}/files`, placeOf(entry)), outcome),
    ];
  }
  return [
    { title: "Name", class: "grow entry", cell: nameOf },
    { title: "Size", class: "number", cell: (entry) => entry.type === "file" && bytes(entry.size) },
    { title: "Mode", class: "mono muted optional", cell: ({ mode }) => mode },
    { title: "Owner", class: "name optional", cell: ({ owner }) => owner },
    { title: "Modified", class: "optional", cell: (entry) => time(entry.modified_at) },
    { title: "", class: "actions", cell: actions },
  ];
}

/**
 * Asks before it replaces anything.
 * @param {string} route @param {string} place a folder @param {File[]} files @param {Element} status
 */
async function upload(route, place, files, status) {
  const { entries } = await api.get(at(`${route}/entries`, place));
  const taken = new Set(entries.map((/** @type {any} */ { name }) => name));
  const clashes = files.filter(({ name }) => taken.has(name)).map(({ name }) => legible(name));
  const body = h("p", { class: "mono" }, clashes.join(", "));
  const question = { title: `Replace ${plural(clashes.length, "file")}?`, body, submit: "Replace" };
  if (clashes.length && !(await dialog({ ...question, isDangerous: true }))) return;
  for (const [index, file] of files.entries()) {
    status.textContent = `Uploading ${index + 1} of ${files.length} (${bytes(file.size)})`;
    await api.put(at(`${route}/files`, `${place}/${asPlace(file.name)}`), { body: file });
  }
  toast(`Uploaded ${plural(files.length, "file")}`);
}

/** @param {string} route @param {string} place */
function makeFolder(route, place) {
  const body = field("Name", h("input", { name: "name", required: true, autocomplete: "off" }));
  const run = (/** @type {Record<string, string>} */ { name }) =>
    api.post(at(`${route}/folders`, `${place}/${asPlace(name)}`));
  return dialog({ title: "New folder", body, submit: "Create", run });
}

/** Takes files that are chosen, or dropped on `area`. @param {string} route @param {string} place @param {HTMLElement} area */
function uploader(route, place, area) {
  const status = h("small", { role: "status" });
  async function take(/** @type {FileList | null | undefined} */ list) {
    const files = [...(list ?? [])];
    picker.value = "";
    if (!files.length) return;
    await upload(route, place, files, status).catch((error) => toast(messageOf(error), "bad"));
    status.textContent = "";
    refresh();
  }
  const picker = h("input", { type: "file", multiple: true, hidden: true });
  picker.onchange = () => take(picker.files);
  area.ondragover = (event) => event.preventDefault();
  area.ondrop = (event) => {
    event.preventDefault();
    take(event.dataTransfer?.files);
  };
  return [button("Upload", () => picker.click(), { icon: "upload" }), picker, status];
}

/** @param {Parameters<import("../sandbox.js").View>[0]} tab @param {any} folder */
function showFolder({ root, route, signal }, folder) {
  const place = placeOf(folder);
  /** @type {any[]} */
  let entries = [];
  let [text, isStale] = ["", true];
  const list = h("div");
  function draw() {
    const href = (/** @type {any} */ entry) => hrefWith({ path: placeOf(entry) });
    const rows = narrowedTable("Files", columns(route), entries, text, { key: placeOf, href });
    const nothing = empty(
      "folder",
      "This folder is empty",
      h("p", null, "Drop files here to upload them."),
    );
    patch(list, card(trail(folder), entries.length ? rows : nothing));
  }
  function oninput(/** @type {any} */ { target }) {
    text = target.value;
    draw();
  }
  const tools = [
    searchBox("Search this folder", { oninput }),
    button("Refresh", refresh, { icon: "retry", look: "bare" }),
    button("New folder", () => makeFolder(route, place), { icon: "plus" }),
    uploader(route, place, list),
  ];
  root.append(h("div", { class: "row" }, tools), list);
  document.addEventListener("refresh", () => (isStale = true), { signal });
  return async () => {
    if (!isStale && entries.length > WATCHED_ENTRIES_MAX) return;
    isStale = false;
    ({ entries } = await api.get(peekAt(`${route}/entries`, place), { signal }));
    entries.sort((a, b) => Number(isFolder(b)) - Number(isFolder(a)));
    draw();
  };
}

/** @type {import("../sandbox.js").View} */
export default async function filesView(tab) {
  const { root, route, query, signal } = tab;
  const asked = peekAt(`${route}/entries`, query.get("path") ?? ".");
  const { entry } = await api.get(`${asked}&depth=0`, { signal });
  if (isFolder(entry)) return showFolder(tab, entry);
  const actions = [
    h("small", null, entry.type === "file" && `${bytes(entry.size)} · `, time(entry.modified_at)),
    isFile(entry) &&
      button("Download", () => save(route, entry), { icon: "download", look: "small" }),
  ];
  root.append(card(trail(entry), await contents(route, entry, signal), actions));
}
