/** One live sandbox. Its tabs are in sandbox/. */
import { href } from "../lib/address.js";
import { ApiError, api, path } from "../lib/api.js";
import { copyButton, tabs } from "../lib/controls.js";
import { messageOf } from "../lib/dialogs.js";
import { h, patch, stylesheet } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { live } from "../lib/live.js";
import { card, empty, heading, notice, time } from "../lib/parts.js";
import { may } from "../lib/session.js";
import { lifeButtons, sandboxState } from "./sandbox/life.js";

await stylesheet("sandbox");

/**
 * A tab fills `root`, and may return what keeps it current. That is called just after the sandbox
 * has been read, and only while its state holds.
 * @callback View
 * @param {{root: HTMLElement, route: string, query: URLSearchParams, signal: AbortSignal}} tab
 * @returns {Promise<((sandbox: any) => Promise<void>) | void>}
 */

/** Those that enter it need it running, and a key that may submit. */
const TABS = [
  { name: "overview", enters: false },
  { name: "terminal", enters: true },
  { name: "files", enters: true },
  { name: "previews", enters: true },
  { name: "commands", enters: false },
];

/** @param {any} sandbox */
function summary({ state, expires_at, stopped_at, on_expiry, reason }) {
  if (state === "running") return [on_expiry === "pause" ? "Pauses " : "Ends ", time(expires_at)];
  const cause = reason && reason !== state && ` (${reason.replaceAll("_", " ")})`;
  return stopped_at && ["Stopped ", time(stopped_at), cause];
}

/** @param {any} sandbox @param {string} current */
function top(sandbox, current) {
  const items = TABS.filter(({ enters }) => !enters || may("submit")).map(({ name }) => ({
    label: name[0].toUpperCase() + name.slice(1),
    href: href(path`/sandboxes/${sandbox.id}`, { tab: name === "overview" ? null : name }),
    isCurrent: name === current,
  }));
  const when = h("span", { class: "muted" }, summary(sandbox));
  const isBad = /lost|failed|crashed/.test(sandbox.reason);
  return [
    heading(sandbox.id, {
      parents: [["Sandboxes", href("/sandboxes")]],
      beside: [copyButton(sandbox.id, "Copy the id"), sandboxState(sandbox), when],
      actions: lifeButtons(sandbox),
    }),
    tabs("Views", items),
    sandbox.message && isBad && notice("bad", sentence(sandbox.message)),
  ];
}

/** @param {string} state */
function absence(state) {
  const remedy = state === "paused" && h("p", null, "Its files are kept. Resume it to go in.");
  const title = `This sandbox ${state === "ended" ? "has" : "is"} ${state}`;
  return card(null, empty("sandboxes", title, remedy));
}

/** @param {import("../lib/address.js").Page} page */
export default async function sandboxPage({ root, id, query, signal }) {
  const route = path`/v1/sandboxes/${id}`;
  const tab = TABS.find(({ name }) => name === query.get("tab")) ?? TABS[0];
  /** @type {{default: View}} */
  const { default: view } = await import(`./sandbox/${tab.name}.js`);
  const [head, body] = [h("div", { class: "stack" }), h("div", { class: "stack" })];
  root.append(head, body);

  let shown = "";
  let closing = new AbortController();
  /** @type {Awaited<ReturnType<View>>} */
  let update;

  /** A tab starts afresh with each state. @param {any} sandbox */
  async function showTab(sandbox) {
    const phase = `${sandbox.state} ${sandbox.started_at}`;
    if (phase !== shown) {
      closing.abort();
      closing = new AbortController();
      body.replaceChildren();
      const own = AbortSignal.any([signal, closing.signal]);
      const isShut = tab.enters && sandbox.state !== "running";
      update = isShut
        ? body.append(absence(sandbox.state))
        : await view({ root: body, route, query, signal: own });
      shown = phase;
    }
    await update?.(sandbox);
  }

  await live(signal, async () => {
    const sandbox = await api.get(route, { signal });
    patch(head, top(sandbox, tab.name));
    await showTab(sandbox).catch((error) => {
      if (!(error instanceof ApiError) || error.status < 400 || error.status >= 500) throw error;
      shown = "";
      body.replaceChildren(notice("bad", messageOf(error)));
    });
  });
}
