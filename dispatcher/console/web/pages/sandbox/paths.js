/**
 * A sandbox's paths, which may hold any bytes. A *place* is a path as text, with each byte that is
 * not UTF-8, and each %, written as %XX.
 */
import { hrefWith } from "../../lib/address.js";
import { request } from "../../lib/api.js";
import { download } from "../../lib/controls.js";
import { h } from "../../lib/dom.js";
import { legible } from "../../lib/format.js";

/** @param {string} path */
export const asPlace = (path) => path.replaceAll("%", "%25");

/** @param {any} entry @returns {string} */
export const placeOf = (entry) => entry.escaped_path ?? asPlace(entry.path);

/** @param {string} route such as .../files @param {string} place */
export const at = (route, place) => `${route}?path=${place.replace(/[^%]+/g, encodeURIComponent)}`;

/** For what the page reads unasked, which a pause may overtake. @param {string} route @param {string} place */
export const peekAt = (route, place) => `${at(route, place)}&wake=false`;

/** @param {any} entry */
export const isFolder = (entry) => (entry.target_type ?? entry.type) === "folder";

/** @param {any} entry */
export const isFile = (entry) => (entry.target_type ?? entry.type) === "file";

/** A link to each folder on the way to it. @param {any} entry */
export function trail(entry) {
  const steps = placeOf(entry).split("/");
  const links = entry.path.split("/").map((/** @type {string} */ name, /** @type {number} */ i) => {
    const href = hrefWith({ path: steps.slice(0, i + 1).join("/") || "/" });
    return (i === 0 || name) && [i > 1 && "/", h("a", { href }, legible(name) || "/")];
  });
  return h("nav", { class: "trail mono", "aria-label": "Path" }, links);
}

/** A folder comes as a tar archive. @param {string} route the sandbox's @param {any} entry */
export async function save(route, entry) {
  const [kind, ending] = isFolder(entry) ? ["archive", ".tar"] : ["files", ""];
  const response = await request("GET", at(`${route}/${kind}`, placeOf(entry)));
  download(await response.blob(), (entry.name || "root") + ending);
}
