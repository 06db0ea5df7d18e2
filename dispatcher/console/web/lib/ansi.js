/** What a program printed for a terminal, as text in colour. All other escapes are dropped. */
/* eslint-disable no-control-regex */
import { h } from "./dom.js";

/** @typedef {{color?: string, back?: string, isBold?: boolean, isDim?: boolean, isItalic?: boolean, isUnderlined?: boolean}} Style */
/** @typedef {{text: string, style: Style}} Run */

const CSI = /\x1b\[([0-?]*)[ -/]*([@-~]?)/;
const OSC = /\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?/;
const OTHER = /\x1b[ -/]*[0-~]?|\r*\n|\r+|[\x00-\x08\x0b-\x1f\x7f]/;
const CONTROL = new RegExp([CSI, OSC, OTHER].map(({ source }) => source).join("|"), "g");

/** @type {Record<number, Style>} */
const SWITCHES = {
  1: { isBold: true },
  2: { isDim: true },
  3: { isItalic: true },
  4: { isUnderlined: true },
  22: { isBold: false, isDim: false },
  23: { isItalic: false },
  24: { isUnderlined: false },
  39: { color: undefined },
  49: { back: undefined },
};

/** One of a terminal's 256. @param {number} index */
function paletteColor(index) {
  if (index < 16) return `var(--ansi-${index % 8})`;
  const levels = [36, 6, 1].map((unit) => Math.floor((index - 16) / unit) % 6);
  const parts = levels.map((level) => (index < 232 ? level && 55 + 40 * level : 10 * index - 2312));
  return `rgb(${parts.join(" ")})`;
}

/** @param {Style} style @param {string} parameters of an SGR sequence @returns {Style} */
function restyle(style, parameters) {
  const codes = parameters.slice(0, 200).replaceAll("::", ":").split(/[;:]/).map(Number);
  for (let code; (code = codes.shift()) !== undefined;) {
    const layer = { 3: "color", 9: "color", 4: "back", 10: "back" }[Math.floor(code / 10)];
    if (code === 0) {
      style = {};
    } else if (!layer || code in SWITCHES) {
      style = { ...style, ...SWITCHES[code] };
    } else if (code % 10 < 8) {
      style = { ...style, [layer]: paletteColor(code % 10) };
    } else if (codes.shift() === 5) {
      style = { ...style, [layer]: paletteColor(codes.shift() ?? 0) };
    } else {
      style = { ...style, [layer]: `rgb(${codes.splice(0, 3).join(" ")})` };
    }
  }
  return style;
}

/**
 * What follows a carriage return takes the place of its line, as a progress bar means it to.
 * @param {string} text @param {Style} style at its start
 * @returns {{runs: Run[], style: Style}} with the style at its end
 */
export function parse(text, style) {
  /** @type {Run[]} */
  const runs = [];
  let [from, lineStart, hasReturned] = [0, 0, false];
  const add = (/** @type {string} */ piece) => {
    if (!piece) return;
    if (hasReturned) runs.length = lineStart;
    hasReturned = false;
    runs.push({ text: piece, style });
  };
  for (const { 0: control, 1: parameters, 2: verb, index } of text.matchAll(CONTROL)) {
    add(text.slice(from, index));
    from = index + control.length;
    if (verb === "m") style = restyle(style, parameters);
    if (verb === "G" || control.endsWith("\r")) hasReturned = true;
    if (control.endsWith("\n"))
      [lineStart, hasReturned] = [runs.push({ text: "\n", style }), false];
  }
  add(text.slice(from));
  return { runs, style };
}

/** @param {Run} run */
function paint({ text, style }) {
  if (!Object.values(style).some(Boolean)) return text;
  const css = {
    color: style.color,
    // A tint, so that the text can be read on it in either theme.
    background: style.back && `color-mix(in srgb, ${style.back} 28%, transparent)`,
    opacity: style.isDim && 0.7,
    "font-weight": style.isBold && 700,
    "font-style": style.isItalic && "italic",
    "text-decoration": style.isUnderlined && "underline",
  };
  return h("span", { style: Object.fromEntries(Object.entries(css).filter(([, on]) => on)) }, text);
}

/** @param {Run[]} runs */
export function render(runs) {
  /** @type {Run[]} */
  const joined = [];
  for (const run of runs) {
    const last = joined.at(-1);
    if (last?.style === run.style) last.text += run.text;
    else joined.push({ ...run });
  }
  return joined.map(paint);
}
