/** Signing in and out. */
import { ApiError, api } from "../lib/api.js";
import { field } from "../lib/controls.js";
import { messageOf } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { forgetKey, keepKey, session } from "../lib/session.js";

const REASON = "mayfly.reason";

/** The console's other tabs, which share a key with a new one and sign out together. */
const tabs = new BroadcastChannel("mayfly");

export const brand = () => [h("img", { src: "console/mark.svg", alt: "" }), "mayfly"];

/** Reloading leaves nothing of the session in memory. @param {string} [reason] */
function leave(reason = "") {
  forgetKey();
  sessionStorage.setItem(REASON, reason);
  location.reload();
}

/** @param {string} [reason] for the sign-in form to show */
export function signOut(reason) {
  // Until the page has reloaded, its requests have no key and are refused too.
  if (!session.key) return;
  tabs.postMessage({ ended: session.key });
  leave(reason);
}

/** Learns what the key may do. Gives why it will not do, or "". @param {string} key */
async function tryKey(key) {
  session.key = key;
  try {
    if (!/^[ -~]+$/.test(key)) throw new ApiError(401, "");
    const { project, scope } = await api.get("/v1/caller");
    Object.assign(session, { project, scope });
    return "";
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 401)) return messageOf(error);
    forgetKey();
    return "This key is wrong, or was revoked.";
  }
}

/** @param {string} reason @returns {Promise<void>} */
function askForKey(reason) {
  const key = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const lasting = h("input", { type: "checkbox" });
  const problem = h("p", { class: "notice bad", role: "alert" }, reason);
  const hint = [
    "After ",
    h("code", null, "mayfly serve"),
    " it is in client.env, in the data folder.",
  ];
  const form = h(
    "form",
    { class: "card stack" },
    h("h1", null, "Sign in"),
    field("API key", key, hint),
    h("label", { class: "check" }, lasting, "Stay signed in on this device"),
    problem,
    h("button", { class: "button primary" }, "Sign in"),
    location.search && h("a", { href: location.pathname }, "Go to the key's own project"),
  );
  document.body.replaceChildren(
    h("main", { class: "sign-in" }, h("div", { class: "brand" }, brand()), form),
  );
  key.focus();
  return new Promise((resolve) => {
    /** @param {string} text */
    const enter = async (text) => {
      problem.textContent = await tryKey(text);
      if (problem.textContent) return;
      keepKey(lasting.checked);
      resolve();
    };
    form.onsubmit = (event) => {
      event.preventDefault();
      enter(key.value.trim());
    };
    tabs.onmessage = ({ data }) => data.key && enter(data.key);
    if (!reason) tabs.postMessage({ wantsKey: true });
  });
}

/** Resolves once the session has a key that works. */
export async function signIn() {
  const reason = session.key ? await tryKey(session.key) : (sessionStorage.getItem(REASON) ?? "");
  sessionStorage.removeItem(REASON);
  if (reason || !session.key) await askForKey(reason);
  tabs.onmessage = ({ data }) => {
    if (data.wantsKey && session.key) tabs.postMessage({ key: session.key });
    if (data.ended === session.key) leave();
  };
}
