/** Numbers and times as text. Each gives a dash for what is missing. */

export const NOTHING = "–";

/** @template T @param {(value: T) => string} format */
const optional = (format) => (/** @type {T | null | undefined} */ value) =>
  value === null || value === undefined ? NOTHING : format(value);

const grouped = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** 12,345 */
export const count = optional((/** @type {number} */ value) => grouped.format(value));

/** "1 job", "2 jobs" @param {number} value @param {string} noun */
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** 1.5 MiB */
export const bytes = optional((/** @type {number} */ size) => {
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), 4);
  const value = size / 1024 ** power;
  const unit = ["B", "KiB", "MiB", "GiB", "TiB"][power];
  return `${value < 1000 ? short.format(value) : Math.round(value)} ${unit}`;
});

/** From milliseconds: 12 ms, 3.4 s, 5m 6s, 2h 10m, 3d 4h */
export const duration = optional((/** @type {number} */ ms) => {
  if (ms < 1000) return `${short.format(ms)} ms`;
  if (ms < 60_000) return `${Math.floor(ms / 100) / 10} s`;
  const s = Math.floor(ms / 1000);
  const parts = [s / 86_400, (s / 3600) % 24, (s / 60) % 60, s % 60].map(Math.floor);
  const first = parts.findIndex(Boolean);
  return [first, first + 1].flatMap((i) => (parts[i] ? `${parts[i]}${"dhms"[i]}` : [])).join(" ");
});

/** "5m ago", "in 2h" */
export const relative = optional((/** @type {string | number} */ time) => {
  const ms = new Date(time).getTime() - Date.now();
  if (Math.abs(ms) < 1000) return "just now";
  const s = Math.floor(Math.abs(ms) / 1000);
  const span = s < 60 ? `${s}s` : duration(s * 1000).split(" ")[0];
  return ms < 0 ? `${span} ago` : `in ${span}`;
});

/** 2027-03-14 07:00:00, in the reader's time zone. */
export const dateTime = optional((/** @type {string | number} */ time) =>
  new Date(time).toLocaleString("sv"),
);

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** The API's messages start small, to be quoted. @param {string} text */
export const sentence = (text) => text.replace(/^[a-z](?=[a-z]* )/, capital);

/** Spells out what would hide a part of a name, or turn it round. @param {string} name */
export const legible = (name) =>
  name.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (mark) => `\\u{${mark.charCodeAt(0).toString(16)}}`);
