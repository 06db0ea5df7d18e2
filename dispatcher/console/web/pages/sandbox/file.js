/** What one file holds: as text, or in an element that only shows it. */
import { request } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { bytes } from "../../lib/format.js";
import { mediaOf } from "../../lib/media.js";
import { empty } from "../../lib/parts.js";
import { pager } from "../../lib/table.js";
import { isFile, peekAt, placeOf } from "./paths.js";

const TEXT_BYTES = 256 * 1024;
const MEDIA_BYTES = 128 * 1024 * 1024;

/** @param {string} why */
const unshown = (why) => empty("file", "Not shown", h("p", null, why));

/**
 * The first bytes, and whether there are more.
 * @param {string} url @param {number} most @param {AbortSignal} signal
 */
async function readStart(url, most, signal) {
  // A link's entry does not have its target's size, and no range fits an empty file.
  const response = await request("GET", url, {
    signal,
    headers: { Range: `bytes=0-${most}` },
  }).catch((error) => (error.status === 416 ? new Response() : Promise.reject(error)));
  const blob = await response.blob();
  return { blob: blob.slice(0, most), isCut: blob.size > most };
}

/** @param {string} url @param {AbortSignal} signal */
async function asText(url, signal) {
  const { blob, isCut } = await readStart(url, TEXT_BYTES, signal);
  const text = await blob.text();
  if (text.includes("\0")) return unshown("This is not text. Download it to open it.");
  if (!text) return empty("file", "This file is empty");
  const lines = text.replace(/\n$/, "").split("\n");
  const numbers = h("pre", { "aria-hidden": true }, lines.map((_, index) => index + 1).join("\n"));
  const props = { class: "source flush", tabindex: 0, role: "region", "aria-label": "Contents" };
  return [
    h("div", props, numbers, h("pre", null, text)),
    isCut && pager(`The first ${bytes(TEXT_BYTES)}. Download it for the rest.`, null, null),
  ];
}

/** @param {string} route the sandbox's @param {any} entry @param {AbortSignal} signal */
export async function contents(route, entry, signal) {
  if (!isFile(entry)) return unshown("This is not a regular file.");
  const url = peekAt(`${route}/files`, placeOf(entry));
  const { kind, type } = mediaOf(entry.name);
  if (kind === "other") return asText(url, signal);
  const read = entry.size <= MEDIA_BYTES && (await readStart(url, MEDIA_BYTES, signal));
  if (!read || read.isCut) return unshown(`It has more than ${bytes(MEDIA_BYTES)}. Download it.`);
  const src = URL.createObjectURL(new Blob([read.blob], { type }));
  signal.addEventListener("abort", () => URL.revokeObjectURL(src));
  const onerror = () => shown.replaceWith(unshown("The browser cannot read it as its name says."));
  const media =
    kind === "image"
      ? h("img", { src, onerror, alt: entry.name })
      : h(kind, { src, onerror, controls: true });
  const shown = h("div", { class: "picture flush" }, media);
  return shown;
}
