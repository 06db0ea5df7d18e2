/** What appears over the page: dialogs and toasts. */
import { h } from "./dom.js";
import { sentence } from "./format.js";
import { refresh } from "./live.js";

/** @import { Child } from "./dom.js" */

/** @param {unknown} error */
export const messageOf = (error) =>
  sentence(error instanceof Error ? error.message : String(error));

export const toasts = h("div", { class: "toasts", role: "status" });

/** @param {string} text @param {"good" | "bad"} [tone] */
export function toast(text, tone = "good") {
  const element = h("div", { class: `toast ${tone}`, onclick: () => element.remove() }, text);
  toasts.append(element);
  setTimeout(() => element.remove(), tone === "bad" ? 12_000 : 5000);
}

/**
 * A modal form. With `submit` it has that button and Cancel, and stays open, showing the error, if
 * `run` throws. Without, it only has Close. Resolves to whether it was submitted.
 * @param {object} options
 * @param {string} options.title
 * @param {Child} options.body
 * @param {string} [options.submit] the button's words
 * @param {(values: Record<string, string>) => unknown} [options.run] gets the named fields
 * @param {boolean} [options.isDangerous]
 * @returns {Promise<boolean>}
 */
export function dialog({ title, body, submit, run, isDangerous }) {
  const problem = h("p", { class: "notice bad", role: "alert" });
  const go = h("button", { class: `button ${isDangerous ? "destroy" : "primary"}` }, submit);
  const close = { type: "button", class: "button", onclick: () => element.close() };
  const form = h(
    "form",
    { onsubmit },
    h("h2", null, title),
    h("div", { class: "stack" }, body, problem),
    h("footer", null, h("button", close, submit ? "Cancel" : "Close"), submit && go),
  );
  const element = h("dialog", { "aria-label": title }, form);

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    go.disabled = true;
    try {
      await run?.(/** @type {any} */ (Object.fromEntries(new FormData(form))));
      element.close("submitted");
    } catch (error) {
      problem.textContent = messageOf(error);
    }
    go.disabled = false;
    refresh();
  }

  document.body.append(element);
  element.showModal();
  return new Promise((resolve) => {
    element.onclose = () => {
      element.remove();
      resolve(element.returnValue === "submitted");
    };
  });
}
