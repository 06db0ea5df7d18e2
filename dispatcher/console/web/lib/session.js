/**
 * Who is signed in. The key is in the origin's storage and never in a cookie, which a preview on a
 * sibling host, or any other port of this one, could read, set or ride on.
 */

/** @typedef {"read" | "submit" | "admin" | "operator"} Scope */

const SCOPES = ["read", "submit", "admin", "operator"];
const ITEM = "mayfly.key";

export const session = {
  key: sessionStorage.getItem(ITEM) ?? localStorage.getItem(ITEM) ?? "",
  /** The one in the address, which the operator may choose, until the API has said. */
  project: new URLSearchParams(location.search).get("project") ?? "",
  /** @type {Scope} */
  scope: "read",
};

/** Whether the key has this scope, or a wider one. @param {Scope} scope */
export function may(scope) {
  return SCOPES.indexOf(session.scope) >= SCOPES.indexOf(scope);
}

/** @param {boolean} isLasting whether it outlives the tab */
export function keepKey(isLasting) {
  (isLasting ? localStorage : sessionStorage).setItem(ITEM, session.key);
}

export function forgetKey() {
  session.key = "";
  sessionStorage.removeItem(ITEM);
  localStorage.removeItem(ITEM);
}
