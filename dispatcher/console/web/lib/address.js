/** The console's own addresses, which are all after the #. */
import { queryString } from "./api.js";

/** @import { Query } from "./api.js" */

/**
 * What a page's module gets. Its default export fills `root`, and may take its time or throw.
 * @typedef {object} Page
 * @property {HTMLElement} root
 * @property {string} id the {id} of its path, decoded
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal fires when the address changes
 */

/** href(path`/jobs/${id}`, {tab: "logs"}) @param {string} route @param {Query} [query] */
export const href = (route, query) => `#${route}${queryString(query)}`;

export function here() {
  const [, route, search] = /** @type {string[]} */ (location.hash.match(/^#?([^?]*)(.*)$/s));
  return { route: route || "/", query: new URLSearchParams(search) };
}

/** This address with some parameters changed; null removes one. @param {Query} changes */
export function hrefWith(changes) {
  const { route, query } = here();
  const kept = Object.fromEntries([...query.keys()].map((name) => [name, query.getAll(name)]));
  return href(route, { ...kept, ...changes });
}

/** @param {string} address from href() */
export function go(address) {
  location.hash = address;
}
