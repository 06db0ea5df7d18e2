/** The list of jobs. With the filter `batch` it is that batch's page. */
import { go, href, hrefWith } from "../lib/address.js";
import { api, path } from "../lib/api.js";
import { select } from "../lib/controls.js";
import { h, patch } from "../lib/dom.js";
import { activeFilters, finder, withLabel } from "../lib/filters.js";
import { plural } from "../lib/format.js";
import { live } from "../lib/live.js";
import { card, empty, heading, state } from "../lib/parts.js";
import { welcome } from "../lib/welcome.js";
import { PAGE_SIZE, stateFilter, tally, workPager, workTable } from "../lib/work.js";
import { bulkActions } from "./jobs/bulk.js";

/** @param {string | null} chosen @param {{name: string}[]} queues */
function queueFilter(chosen, queues) {
  const names = new Set([...queues.map(({ name }) => name), ...(chosen ? [chosen] : [])]);
  const onchange = () => go(hrefWith({ queue: chooser.value, cursor: null }));
  const chooser = select(
    { "aria-label": "Queue", onchange },
    [["", "All queues"], ...names],
    chosen ?? "",
  );
  return chooser;
}

/** @param {any} batch @param {import("../lib/dom.js").Child} actions */
function batchHeading(batch, actions) {
  const about = [plural(batch.total, "job"), batch.intake === "open" && ", and more to come"];
  /** @type {[string, string][]} */
  const parents = [["Jobs", href("/jobs")]];
  return [
    heading(`Batch ${batch.id}`, { beside: state(batch.state), about, actions, parents }),
    tally(batch.counts),
  ];
}

/** @param {import("../lib/address.js").Page} page */
export default async function ({ root, query, signal }) {
  const filter = {
    state: query.get("state"),
    queue: query.get("queue"),
    batch: query.get("batch"),
    label: query.getAll("label"),
  };
  const isFiltered = Object.values(filter).flat().some(Boolean);
  const { queues } = await api.get("/v1/queues", { signal });
  const [top, states, list] = [h("div", { class: "stack" }), h("div", { class: "row" }), h("div")];

  await live(signal, async () => {
    const [{ jobs, cursor }, batch] = await Promise.all([
      api.get("/v1/jobs", {
        query: { ...filter, cursor: query.get("cursor"), limit: PAGE_SIZE },
        signal,
      }),
      filter.batch && api.get(path`/v1/batches/${filter.batch}`, { signal }),
    ]);
    const actions = isFiltered && (jobs.length > 0 || cursor) && bulkActions(filter);
    const nothing =
      isFiltered || query.has("cursor") || cursor
        ? empty("search", "No job here matches")
        : welcome();
    const rows = jobs.length ? workTable("jobs", jobs, (pair) => withLabel(query, pair)) : nothing;
    patch(top, batch ? batchHeading(batch, actions) : heading("Jobs", { actions }));
    patch(states, stateFilter(filter.state, batch?.counts));
    patch(list, card(null, [rows, workPager(query, jobs.length, "job", cursor)]));
  });
  const bar = h("div", { class: "row" }, states, queueFilter(filter.queue, queues), finder(query));
  patch(root, top, bar, activeFilters(query), list);
}
