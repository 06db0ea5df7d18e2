/** Calls to the API, with the session's key and project. */
import { session } from "./session.js";

/** @typedef {Record<string, string | number | boolean | string[] | null | undefined>} Query */
/**
 * @typedef {object} Options
 * @property {Query} [query]
 * @property {AbortSignal} [signal]
 * @property {unknown} [json] a body to send as JSON
 * @property {BodyInit} [body] or as it is
 * @property {Record<string, string>} [headers]
 */

export class ApiError extends Error {
  /** @param {number} status 0 if there was no answer @param {string} message @param {string} [field] */
  constructor(status, message, field) {
    super(message);
    this.status = status;
    this.field = field;
  }
}

/**
 * A template tag that escapes each value as one step: path`/v1/jobs/${id}`.
 * @param {TemplateStringsArray} texts @param {...(string | number)} steps
 */
export function path(texts, ...steps) {
  return String.raw({ raw: texts }, ...steps.map(encodeURIComponent));
}

/** "?a=1&b=2", without what is empty. @param {Query} [query] */
export function queryString(query = {}) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values ?? ""].flat().flatMap((value) => (value === "" ? [] : [[name, String(value)]])),
  );
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/**
 * The response, unread. Throws an ApiError unless it is a good one.
 * @param {string} method @param {string} route such as "/v1/jobs" @param {Options} [options]
 */
export async function request(method, route, { query, signal, json, body, headers } = {}) {
  // Relative, so that a proxy may put the dispatcher under a path.
  const response = await fetch(`.${route}${queryString(query)}`, {
    method,
    signal,
    credentials: "same-origin",
    body: json === undefined ? body : JSON.stringify(json),
    headers: {
      Authorization: `Bearer ${session.key}`,
      ...(session.project && { "Mayfly-Project": session.project }),
      ...headers,
    },
  }).catch(() => {
    signal?.throwIfAborted();
    throw new ApiError(0, "The dispatcher does not answer.");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  if (response.status === 401) dispatchEvent(new Event("keyrefused"));
  throw new ApiError(response.status, error?.message ?? `HTTP ${response.status}`, error?.field);
}

/** @param {string} method @returns {(route: string, options?: Options) => Promise<any>} */
const answerOf = (method) => async (route, options) => {
  const response = await request(method, route, options);
  return response.status === 204 ? null : response.json();
};

/** Each gives the answer's JSON. */
export const api = {
  get: answerOf("GET"),
  post: answerOf("POST"),
  put: answerOf("PUT"),
  delete: answerOf("DELETE"),
};

/**
 * Every entry of a list that is paged by name: listAll("/v1/keys", "keys").
 * @param {string} route @param {string} field @param {AbortSignal} [signal]
 */
export async function listAll(route, field, signal) {
  /** @type {any[]} */
  const entries = [];
  let cursor = null;
  do {
    const page = await api.get(route, { query: { cursor }, signal });
    entries.push(...page[field]);
    cursor = page.cursor;
  } while (cursor);
  return entries;
}
