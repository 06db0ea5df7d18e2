/** A shell in a sandbox. What it prints goes to terminal/frame.html, and is never looked at here. */
import { go, hrefWith } from "../../lib/address.js";
import { api } from "../../lib/api.js";
import { button, tabs } from "../../lib/controls.js";
import { messageOf, toast } from "../../lib/dialogs.js";
import { h, patch } from "../../lib/dom.js";
import { notice } from "../../lib/parts.js";
import { ending, followOutput } from "./output.js";

/** @import { View } from "../sandbox.js" */
/** @typedef {{cols: number, rows: number}} Size */

const TAG = "console";
const BEHIND_MAX = 1 << 20;

/** No login shell, whose profile would replace the template's PATH. */
const SHELL = 'exec "$(command -v bash || echo sh)"';

/**
 * Keeps one request in flight, so that they arrive in order. What gathers behind it goes in the
 * next, or is dropped if it fails: the rest of a half-typed line could be another command.
 * @template T @param {(items: T[]) => Promise<unknown>} send @param {AbortSignal} signal
 */
function inTurn(send, signal) {
  /** @type {T[]} */
  const waiting = [];
  let isSending = false;
  return async (/** @type {T} */ item) => {
    waiting.push(item);
    if (isSending) return;
    isSending = true;
    try {
      while (waiting.length) await send(waiting.splice(0));
    } catch (error) {
      waiting.length = 0;
      if (!signal.aborted) toast(messageOf(error), "bad");
    }
    isSending = false;
  };
}

/** The frame. Each message from it is an event of its name. */
class Screen extends EventTarget {
  #channel = new MessageChannel();
  #undrawn = "";
  #isDrawing = false;
  size = { cols: 80, rows: 24 };
  element = h("iframe", {
    title: "Terminal",
    sandbox: "allow-scripts",
    src: new URL("../../terminal/frame.html", import.meta.url),
    onload: () => this.element.contentWindow?.postMessage(null, "*", [this.#channel.port2]),
  });

  constructor() {
    super();
    this.#channel.port1.onmessage = ({ data }) => {
      this.size = data.size ?? this.size;
      const [[name, detail]] = Object.entries(data);
      this.dispatchEvent(new CustomEvent(name, { detail }));
    };
  }

  /** @param {object} message */
  tell(message) {
    this.#channel.port1.postMessage(message);
  }

  /** A screen that falls far behind skips ahead, so that a flood ends soon after Ctrl-C. */
  async draw(/** @type {string} */ text) {
    this.#undrawn = (this.#undrawn + text).slice(-BEHIND_MAX);
    if (this.#isDrawing) return;
    this.#isDrawing = true;
    while (this.#undrawn) {
      this.tell({ output: this.#undrawn });
      this.#undrawn = "";
      await this.next("isDrawn");
    }
    this.#isDrawing = false;
  }

  /** @param {boolean} isReplay whether what comes next has been shown before */
  reset(isReplay) {
    this.#undrawn = "";
    this.tell({ isReplay });
  }

  /** @param {string} name */
  next(name) {
    return new Promise((resolve) => this.addEventListener(name, resolve, { once: true }));
  }

  /** @param {string} name @param {(detail: any) => unknown} run @param {AbortSignal} signal */
  on(name, run, signal) {
    const listener = (/** @type {any} */ event) => void run(event.detail);
    this.addEventListener(name, listener, { signal });
  }
}

/**
 * Joins the screen to a command until it ends, and gives its record.
 * @param {Screen} screen @param {string} route @param {boolean} isNew @param {AbortSignal} leaving
 */
async function attach(screen, route, isNew, leaving) {
  const over = new AbortController();
  const signal = AbortSignal.any([leaving, over.signal]);
  const type = inTurn(
    (keys) => api.post(`${route}/input`, { body: keys.join(""), signal }),
    signal,
  );
  const resize = inTurn((all) => api.post(`${route}/resize`, { json: all.at(-1), signal }), signal);
  screen.on("input", type, signal);
  screen.on("size", resize, signal);
  let isReplay = !isNew;
  function begin() {
    screen.reset(isReplay);
    // Only a change of size makes a program draw its whole screen again.
    if (isReplay) resize({ ...screen.size, rows: screen.size.rows + 1 });
    resize(screen.size);
    isReplay = true;
  }
  const write = (/** @type {string} */ text) => screen.draw(text);
  screen.element.focus();
  screen.tell({ isFocused: true });
  return followOutput(route, { begin, write }, signal).finally(() => over.abort());
}

/** @param {any[]} terminals @param {number | undefined} current */
function chooser(terminals, current) {
  const items = terminals.map(({ id, tag }) => ({
    label: `${tag === TAG ? "Shell" : "Command"} ${id}`,
    href: hrefWith({ command: id }),
    isCurrent: id === current,
  }));
  return items.length > 0 && tabs("Terminals", items, "segments");
}

/** @type {View} */
export default async function terminalView({ root, route, query, signal }) {
  /** @returns {Promise<any[]>} */
  async function listTerminals() {
    const { commands } = await api.get(`${route}/commands`, { signal });
    return commands.filter((/** @type {any} */ each) => each.terminal && each.state === "running");
  }
  const terminals = await listTerminals();
  const found =
    terminals.find(({ id }) => String(id) === query.get("command")) ??
    terminals.findLast(({ tag }) => tag === TAG);
  let id = found?.id;

  const screen = new Screen();
  const start = () =>
    api.post(`${route}/commands`, { json: { command: SHELL, tag: TAG, terminal: screen.size } });
  const another = async () => go(hrefWith({ command: (await start()).id }));
  const newShell = button("New shell", another, { icon: "plus" });
  const [choices, outcome] = [h("div", { class: "choices" }), h("div", { role: "status" })];
  const keys = [h("kbd", null, "Ctrl"), " ", h("kbd", null, ",")];
  const hint = h("small", { class: "push" }, keys, " leaves the terminal");
  const frame = h("div", { class: "terminal" }, screen.element, outcome);
  root.append(h("div", { class: "row" }, choices, newShell, hint), frame);
  screen.on("isLeaving", () => newShell.focus(), signal);

  async function run() {
    await screen.next("size");
    id ??= (await start()).id;
    signal.throwIfAborted();
    history.replaceState(null, "", hrefWith({ command: id }));
    patch(choices, chooser(found ? terminals : [...terminals, { id, tag: TAG }], id));
    const record = await attach(screen, `${route}/commands/${id}`, !found, signal);
    signal.throwIfAborted();
    patch(outcome, notice("idle", `It has ended: ${ending(record)}.`));
    if (document.activeElement === screen.element) newShell.focus();
  }
  run().catch((error) => signal.aborted || patch(outcome, notice("bad", messageOf(error))));
}
