/** Keeping a page current. A hidden tab asks for nothing, and so holds no connection. */
import { ApiError } from "./api.js";

/** @param {AbortSignal} signal Resolves once the tab shows, or the signal has fired. */
export async function whenVisible(signal) {
  while (document.hidden && !signal.aborted) await pause(signal, 3_600_000, "visibilitychange");
}

/**
 * Waits for the time, the signal, or one of these events of the document.
 * @param {AbortSignal} signal @param {number} ms @param {...string} events
 */
export function pause(signal, ms, ...events) {
  return new Promise((resolve) => {
    const over = new AbortController();
    const end = () => {
      over.abort();
      clearTimeout(timer);
      resolve(undefined);
    };
    const timer = setTimeout(end, signal.aborted ? 0 : ms);
    signal.addEventListener("abort", end, over);
    for (const name of events) document.addEventListener(name, end, over);
  });
}

/** A signal that also fires when the tab is hidden: for a stream. @param {AbortSignal} signal */
export function whileVisible(signal) {
  const hidden = new AbortController();
  document.addEventListener("visibilitychange", () => hidden.abort(), { once: true, signal });
  return AbortSignal.any([signal, hidden.signal]);
}

let refreshes = 0;

/** Runs every live() step now: for after a change. */
export function refresh() {
  refreshes++;
  document.dispatchEvent(new Event("refresh"));
}

/** @type {Map<unknown, string>} */
const troubles = new Map();

/** Tells the frame why what it shows is out of date. @param {unknown} step @param {unknown} [error] */
function report(step, error) {
  if (error) troubles.set(step, error instanceof ApiError ? error.message : String(error));
  else troubles.delete(step);
  dispatchEvent(new CustomEvent("trouble", { detail: troubles.values().next().value }));
}

/**
 * Runs `step` now, and then again `everyMs` after each run, until the signal fires. Settles as the
 * first run does, so a page that awaits it gets the frame's loading and error states. Later
 * failures show in a banner while it goes on trying.
 * @param {AbortSignal} signal @param {() => Promise<unknown>} step
 * @param {number | (() => number)} [everyMs]
 */
export async function live(signal, step, everyMs = 2000) {
  let seen = refreshes;
  await step();
  (async () => {
    while (!signal.aborted) {
      const ms = typeof everyMs === "number" ? everyMs : everyMs();
      if (seen === refreshes) await pause(signal, ms, "refresh", "visibilitychange");
      await whenVisible(signal);
      seen = refreshes;
      if (signal.aborted) break;
      report(
        step,
        await step().then(
          () => null,
          (error) => !signal.aborted && error,
        ),
      );
    }
    report(step);
  })();
}
