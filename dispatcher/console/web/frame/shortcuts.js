/** The keys that work on every page. */
import { go, href } from "../lib/address.js";
import { dialog } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { menuPages } from "./shell.js";

/** @param {string} selector */
const all = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);

/** @param {number} step */
function moveAmongRows(step) {
  const links = all("main .row-link");
  const place = links.findIndex((link) => link === document.activeElement);
  links[Math.max(place + step, 0)]?.focus();
}

/** @type {Map<string, {does: string, run: () => unknown}>} */
const SHORTCUTS = new Map([
  ["/", { does: "Search", run: () => all("main input[type=search]")[0]?.focus() }],
  ["j", { does: "Next row", run: () => moveAmongRows(1) }],
  ["k", { does: "Previous row", run: () => moveAmongRows(-1) }],
  ["?", { does: "These shortcuts", run: showShortcuts }],
]);

export function showShortcuts() {
  const rows = [
    ...[...SHORTCUTS].map(([key, { does }]) => [does, key]),
    ...menuPages().map(({ title, key }) => [title, "g", key]),
  ].map(([does, ...keys]) =>
    h(
      "div",
      null,
      h("dt", null, does),
      h(
        "dd",
        null,
        keys.map((key) => h("kbd", null, key)),
      ),
    ),
  );
  return dialog({ title: "Keyboard shortcuts", body: h("dl", { class: "shortcuts" }, rows) });
}

export function listenForShortcuts() {
  let previous = "";
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    const isTyping = target instanceof Element && target.closest("input, textarea, select, dialog");
    if (isTyping || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey)
      return;
    const page = previous === "g" && menuPages().find((each) => each.key === key);
    const run = page ? () => go(href(page.path)) : SHORTCUTS.get(key)?.run;
    previous = key;
    if (run) event.preventDefault();
    run?.();
  });
}
