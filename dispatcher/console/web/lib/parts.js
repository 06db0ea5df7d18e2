/** What pages are made of. */
import { copyButton } from "./controls.js";
import { h } from "./dom.js";
import { NOTHING, dateTime, relative } from "./format.js";
import { icon } from "./icons.js";

/** @import { Child } from "./dom.js" */
/** @import { IconName } from "./icons.js" */
/** @typedef {"good" | "bad" | "busy" | "wait" | "idle"} Tone */

/**
 * A page's top.
 * @param {Child} title
 * @param {{beside?: Child, about?: Child, actions?: Child, parents?: [label: string, href: string][]}} [more]
 */
export function heading(title, { beside, about, actions, parents } = {}) {
  const crumbs = parents?.map(([label, href]) => [h("a", { href }, label), icon("right")]);
  return h(
    "header",
    { class: "heading" },
    crumbs && h("nav", { class: "crumbs", "aria-label": "Breadcrumbs" }, crumbs),
    h("div", { class: "title" }, h("h1", null, title), beside),
    h("div", { class: "row" }, actions),
    about && h("p", { class: "muted" }, about),
  );
}

/**
 * A box. A table, a log or empty() goes to its edges, and anything else is padded.
 * @param {Child} title @param {Child} body @param {Child} [actions]
 */
export function card(title, body, actions) {
  const top = title && h("header", null, h("h2", null, title), h("div", { class: "row" }, actions));
  return h("section", { class: "card" }, top, h("div", { class: "card-body" }, body));
}

/** @type {Record<string, [Tone, IconName]>} */
const STATES = {
  queued: ["wait", "clock"],
  running: ["busy", "running"],
  succeeded: ["good", "succeeded"],
  failed: ["bad", "failed"],
  cancelled: ["idle", "cancelled"],
  paused: ["wait", "pause"],
};

/** @param {string} name a state */
export const toneOf = (name) => STATES[name][0];

/** @param {string} name a state */
export const stateIcon = (name) => icon(STATES[name][1]);

/** @param {Child} text @param {Tone} [tone] @param {IconName} [name] */
export function badge(text, tone = "idle", name) {
  return h("span", { class: `badge ${tone}` }, name && icon(name), text);
}

/** @param {string} name a job's state, or "paused" */
export const state = (name) => badge(name, ...(STATES[name] ?? []));

/** @param {Record<string, string> | null | undefined} pairs @param {(pair: string) => string} [hrefOf] */
export function labels(pairs, hrefOf) {
  const chips = Object.entries(pairs ?? {}).map(([key, value]) => {
    const props = { class: "chip", title: `${key}=${value}`, href: hrefOf?.(`${key}=${value}`) };
    return h(hrefOf ? "a" : "span", props, h("span", { class: "muted" }, key, "="), value);
  });
  return h("span", { class: "chips" }, chips);
}

/** "5m ago", with the exact time as its tip. @param {string | null | undefined} at */
export function time(at) {
  return at ? h("time", { datetime: at, title: dateTime(at) }, relative(at)) : NOTHING;
}

/** Names and values. A pair without a value is left out. @param {[string, Child][]} pairs */
export function facts(pairs) {
  const shown = pairs.filter(([, value]) => value || value === 0);
  const items = shown.map(([name, value]) =>
    h("div", null, h("dt", null, name), h("dd", null, value)),
  );
  return h("dl", { class: "facts" }, items);
}

/** A bar. @param {string} label @param {number} share from 0 to 1 @param {Tone} [tone] */
export function meter(label, share, tone) {
  const percent = Math.round(Math.min(Math.max(share || 0, 0), 1) * 100);
  const props = { class: "meter", role: "meter", "aria-label": label, "aria-valuenow": percent };
  return h("div", props, h("span", { class: tone, style: { width: `${percent}%` } }));
}

/** Text to read or copy, as it is. @param {string} text */
export function code(text) {
  return h("div", { class: "code" }, h("pre", { tabindex: 0 }, text), copyButton(text));
}

/** @param {Tone} tone @param {...Child} text */
export function notice(tone, ...text) {
  return h("div", { class: `notice ${tone}` }, text);
}

/** What stands where there is nothing. @param {IconName} name @param {string} title @param {...Child} more */
export function empty(name, title, ...more) {
  return h("div", { class: "empty" }, icon(name), h("h2", null, title), more);
}
