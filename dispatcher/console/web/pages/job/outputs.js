/** A job's files: a page of their names, and one of them shown in place. */
import { go, hrefWith } from "../../lib/address.js";
import { api, path, request } from "../../lib/api.js";
import { button, download, searchBox } from "../../lib/controls.js";
import { h } from "../../lib/dom.js";
import { bytes, count, legible, plural } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { mediaOf } from "../../lib/media.js";
import { card, empty } from "../../lib/parts.js";
import { pager, table } from "../../lib/table.js";
import { isFinal } from "../../lib/work.js";

/** @typedef {{path: string, size: number, sha256: string}} Output */

const PAGE_SIZE = 100;
const TEXT_BYTES = 256 << 10;

/**
 * A signed link, turned to this origin, which may not be the fleet's public one.
 * @param {string} id @param {string | undefined} file none for the archive @param {string} expires
 */
async function linkTo(id, file, expires) {
  const { url } = await api.post(path`/v1/jobs/${id}/links`, { json: { path: file, expires } });
  return `.${url.slice(url.indexOf("/v1/links/"))}`;
}

/** @param {string} id @param {Output} file @param {AbortSignal} signal */
async function textOf(id, file, signal) {
  if (file.size === 0) return "";
  const headers = { Range: `bytes=0-${TEXT_BYTES - 1}` };
  return (
    await request("GET", path`/v1/jobs/${id}/outputs/${file.path}`, { headers, signal })
  ).text();
}

/** @param {string} id @param {Output} file @param {AbortSignal} signal */
async function content(id, file, signal) {
  const { kind } = mediaOf(file.path);
  const unfit = (/** @type {string} */ why) =>
    empty("file", why, h("p", null, "Download it to look at it."));
  const onerror = (/** @type {{target: Element}} */ { target }) =>
    target.replaceWith(unfit("This browser cannot show it"));
  const stage = (/** @type {Node} */ node) => h("div", { class: "stage flush" }, node);
  if (kind !== "other") {
    const src = await linkTo(id, file.path, kind === "image" ? "5m" : "3h");
    if (kind === "image") return stage(h("img", { src, alt: file.path, onerror }));
    return stage(
      h(kind, { src, controls: true, preload: "metadata", "aria-label": file.path, onerror }),
    );
  }
  const text = await textOf(id, file, signal);
  const isWhole = file.size <= TEXT_BYTES;
  if (text.includes("\0")) return unfit("This is not text");
  if (!text) return empty("file", "This file is empty");
  // As an image an SVG runs no script, and as a data: URL it has no origin even in a tab of its own.
  const src =
    isWhole && /\.svg$/i.test(file.path) && `data:image/svg+xml,${encodeURIComponent(text)}`;
  if (src) return stage(h("img", { src, alt: file.path, onerror }));
  const rest =
    !isWhole &&
    pager(`These are the first ${bytes(TEXT_BYTES)}. Download it for the rest.`, null, null);
  return [h("pre", { class: "text flush", tabindex: 0 }, text), rest];
}

/** @param {string} id @param {Output} file @param {AbortSignal} signal */
async function preview(id, file, signal) {
  const save = async () =>
    download(await linkTo(id, file.path, "5m"), file.path.replace(/.*\//s, ""));
  const actions = [
    h("span", { class: "muted" }, bytes(file.size)),
    button("Download", save, { icon: "download", look: "quiet" }),
  ];
  return card(
    h("span", { class: "mono" }, legible(file.path)),
    await content(id, file, signal),
    actions,
  );
}

/** @param {string} id @param {Output[]} found @param {Output | undefined} chosen @param {URLSearchParams} query */
function listing(id, found, chosen, query) {
  const from = Math.max(Number(query.get("from")) || 0, 0);
  const shown = found.slice(from, from + PAGE_SIZE);
  const name = (/** @type {Output} */ file) => {
    const { kind } = mediaOf(file.path);
    return h(
      "span",
      { "aria-current": file === chosen ? "true" : null },
      icon(kind === "other" ? "file" : kind),
      legible(file.path),
    );
  };
  /** @type {import("../../lib/table.js").Column<Output>[]} */
  const columns = [
    { title: "File", cell: name, class: "grow mono" },
    {
      title: "SHA-256",
      cell: ({ sha256 }) => h("span", { title: sha256 }, sha256.slice(0, 12)),
      class: "mono muted optional",
    },
    { title: "Size", cell: ({ size }) => bytes(size), class: "number" },
  ];
  const onkeydown = (/** @type {KeyboardEvent & {target: HTMLInputElement}} */ { key, target }) => {
    if (key === "Enter") go(hrefWith({ name: target.value, from: null, file: null }));
  };
  const saveAll = async () => download(await linkTo(id, undefined, "5m"), `${id}.tar`);
  const range =
    found.length > PAGE_SIZE ? `${count(from + 1)} to ${count(from + shown.length)} of ` : "";
  return h(
    "section",
    { class: "card files" },
    h(
      "header",
      null,
      searchBox("Filter by name", { value: query.get("name"), onkeydown }),
      button("Download all", saveAll, { icon: "download", look: "quiet" }),
    ),
    table("Outputs", columns, shown, {
      key: (file) => file.path,
      href: (file) => hrefWith({ file: file.path }),
    }),
    pager(
      `${range}${plural(found.length, "file")}, ${bytes(found.reduce((sum, { size }) => sum + size, 0))}`,
      from > 0 && hrefWith({ from: null, file: null }),
      from + PAGE_SIZE < found.length && hrefWith({ from: from + PAGE_SIZE, file: null }),
    ),
  );
}

/** @param {import("../job.js").Subject} subject */
export async function outputsTab({ job, query, signal }) {
  /** @type {Output[]} */
  const files = (isFinal(job) && job.outputs) || [];
  if (files.length === 0) {
    const about = h("p", null, "What a job leaves under /job/out appears here once it has ended.");
    return card(null, empty("folder", "No outputs", about));
  }
  const found = files.filter((file) => file.path.includes(query.get("name") ?? ""));
  const chosen =
    files.find((file) => file.path === query.get("file")) ?? found[Number(query.get("from"))];
  const shown = chosen && (await preview(job.id, chosen, signal));
  if (shown && query.has("file"))
    requestAnimationFrame(() => shown.scrollIntoView({ block: "nearest" }));
  return h("div", { class: "stack" }, shown, listing(job.id, found, chosen, query));
}
