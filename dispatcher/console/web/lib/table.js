/** Tables, and going through their pages. */
import { h } from "./dom.js";
import { icon } from "./icons.js";

/** @import { Child } from "./dom.js" */

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: T) => Child} cell
 * @property {string} [class] any of: number, mono, grow (takes the room and cuts its text short),
 *   name (is cut short if it is very long), optional (left out of a narrow window), actions
 */

/** A click anywhere in a row follows its link. @param {MouseEvent} event */
function followRow({ target, currentTarget }) {
  if (!(target instanceof Element && currentTarget instanceof Element)) return;
  if (target.closest("a, button, input, select") || getSelection()?.toString()) return;
  /** @type {HTMLElement | null} */ (currentTarget.querySelector("a.row-link"))?.click();
}

/**
 * With `href`, the first cell is a link, which j and k go through.
 * @template T
 * @param {string} label
 * @param {Column<T>[]} columns
 * @param {T[]} rows
 * @param {{key: (row: T) => string, href?: (row: T) => string}} options
 */
export function table(label, columns, rows, { key, href }) {
  const head = columns.map((column) =>
    h("th", { scope: "col", class: column.class }, column.title),
  );
  const body = rows.map((row) => {
    const cells = columns.map((column, index) => {
      const content = column.cell(row);
      const link = href && index === 0 && h("a", { class: "row-link", href: href(row) }, content);
      return h("td", { class: column.class }, link || content);
    });
    return h(
      "tr",
      { "data-key": key(row), class: href && "linked", onclick: href && followRow },
      cells,
    );
  });
  const parts = [h("thead", null, h("tr", null, head)), h("tbody", null, body)];
  return h("div", { class: "table" }, h("table", { "aria-label": label }, parts));
}

/**
 * Links to the first page and the next. Each is left out where its address is.
 * @param {Child} summary @param {string | null | false} first @param {string | null | false} next
 */
export function pager(summary, first, next) {
  return h(
    "nav",
    { class: "pager", "aria-label": "Pages" },
    h("span", { class: "muted" }, summary),
    first && h("a", { class: "button small", href: first }, icon("left"), "First page"),
    next && h("a", { class: "button small", href: next }, "Next", icon("right")),
  );
}
