/** The search box of the lists of jobs and of pipelines, and the filters that it has set. */
import { go, href, hrefWith } from "./address.js";
import { ApiError, api, path } from "./api.js";
import { searchBox } from "./controls.js";
import { messageOf, toast } from "./dialogs.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";

/** This list, with one more label to match. @param {URLSearchParams} query @param {string} pair */
export const withLabel = (query, pair) =>
  hrefWith({ label: [...new Set([...query.getAll("label"), pair])], cursor: null });

/** The address of whatever has this id. @param {string} id */
async function find(id) {
  for (const [route, address] of [
    [path`/v1/jobs/${id}`, href(path`/jobs/${id}`)],
    [path`/v1/pipelines/${id}?jobs=false`, href(path`/pipelines/${id}`)],
    [path`/v1/batches/${id}`, href("/jobs", { batch: id })],
  ]) {
    try {
      await api.get(route);
      return address;
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 404)) throw error;
    }
  }
  throw new Error(`No job, pipeline or batch has the id "${id}".`);
}

/** @param {URLSearchParams} query */
export function finder(query) {
  /** @param {KeyboardEvent & {target: HTMLInputElement}} event */
  function onkeydown({ key, target }) {
    const text = target.value.trim();
    if (key !== "Enter" || !text) return;
    if (text.includes("=")) go(withLabel(query, text));
    else find(text).then(go, (error) => toast(messageOf(error), "bad"));
  }
  return searchBox("Find an id, or filter by label=value", { onkeydown });
}

/** A link for each label and batch in the query, which removes it. @param {URLSearchParams} query */
export function activeFilters(query) {
  const set = [...query].filter(([name]) => name === "label" || name === "batch");
  const chips = set.map(([name, value]) => {
    const without = hrefWith({
      [name]: query.getAll(name).filter((each) => each !== value),
      cursor: null,
    });
    const props = {
      class: "chip filter",
      href: without,
      "aria-label": `Remove the filter ${value}`,
    };
    return h(
      "a",
      props,
      h("span", null, h("span", { class: "muted" }, name, " "), value),
      icon("close"),
    );
  });
  return chips.length > 0 && h("div", { class: "chips" }, chips);
}
