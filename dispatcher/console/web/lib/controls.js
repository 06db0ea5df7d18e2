/** What can be pressed or typed into. */
import { messageOf, toast } from "./dialogs.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { refresh } from "./live.js";

/** @import { Child, Props } from "./dom.js" */
/** @import { IconName } from "./icons.js" */

/**
 * The label that a button had when it was pressed: patch() may since have made Pause into Resume.
 * @type {WeakMap<Element, string>}
 */
const busy = new WeakMap();

/**
 * It takes no second press while `run` is under way. Then the page is refreshed, and what `run`
 * threw is shown. `look` has any of: primary, danger, quiet, small, and bare (the icon alone).
 * @param {string} label @param {() => unknown} run
 * @param {{icon?: IconName, look?: string, disabled?: boolean}} [options]
 */
export function button(label, run, { icon: name, look = "", disabled } = {}) {
  /** @param {{currentTarget: HTMLElement}} event */
  async function onclick({ currentTarget }) {
    if (busy.get(currentTarget) === label) return;
    busy.set(currentTarget, label);
    try {
      const outcome = run();
      if (outcome instanceof Promise) await outcome.finally(refresh);
    } catch (error) {
      if (!(error instanceof Error && error.name === "AbortError")) toast(messageOf(error), "bad");
    }
    if (busy.get(currentTarget) === label) busy.delete(currentTarget);
  }
  const isBare = look.includes("bare");
  const words = isBare && { title: label, "aria-label": label };
  const props = { type: "button", class: `button ${look}`, onclick, disabled, ...words };
  return h("button", props, name && icon(name), !isBare && label);
}

/** @param {string} text @param {string} [label] */
export function copyButton(text, label = "Copy") {
  const copy = async () => {
    if (!isSecureContext)
      throw new Error("Browsers allow copying only over HTTPS or on localhost.");
    await navigator.clipboard.writeText(text);
    toast("Copied");
  };
  return button(label, copy, { icon: "copy", look: "quiet small bare" });
}

/** Saves bytes, or what a signed link leads to. @param {Blob | string} source @param {string} name */
export function download(source, name) {
  // A blob's URL has the console's origin, so its type must be one that never runs.
  const type = "application/octet-stream";
  const href =
    typeof source === "string" ? source : URL.createObjectURL(new Blob([source], { type }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {string} label @param {Child} control @param {Child} [hint] */
export function field(label, control, hint) {
  const words = h("span", null, label);
  return h(
    "div",
    { class: "field" },
    h("label", null, words, control),
    hint && h("small", null, hint),
  );
}

/** @param {Props} props @param {(string | [value: string, label: string])[]} options @param {string} [chosen] */
export function select(props, options, chosen) {
  const pairs = options.map((option) => (typeof option === "string" ? [option, option] : option));
  const items = pairs.map(([value, label]) =>
    h("option", { value, selected: value === chosen }, label),
  );
  return h("select", props, items);
}

/** A search box, which the key / leads to. @param {string} label @param {Props} [props] */
export function searchBox(label, props) {
  const input = h("input", { type: "search", placeholder: label, "aria-label": label, ...props });
  input.spellcheck = false;
  return h("div", { class: "search" }, icon("search"), input);
}

/**
 * Links of which one is current: the views of a thing, or, with the look "segments", a filter.
 * @param {string} label
 * @param {{label: Child, href: string, isCurrent: boolean, count?: Child}[]} items
 * @param {"tabs" | "segments"} [look]
 */
export function tabs(label, items, look = "tabs") {
  const links = items.map((item) =>
    h(
      "a",
      { href: item.href, "aria-current": item.isCurrent ? "true" : null },
      item.label,
      item.count !== undefined && h("span", { class: "count" }, item.count),
    ),
  );
  return h("nav", { class: look, "aria-label": label }, links);
}
