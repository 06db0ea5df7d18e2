/** The list of pipelines. */
import { api } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { activeFilters, finder, withLabel } from "../lib/filters.js";
import { live } from "../lib/live.js";
import { card, code, empty, heading } from "../lib/parts.js";
import { PAGE_SIZE, stateFilter, workPager, workTable } from "../lib/work.js";

const EXAMPLE = `mayfly submit - <<'END'
steps:
  write: {command: "echo hello > out/word"}
  shout: {needs: [write], command: "tr a-z A-Z < in/write/word"}
END`;

function firstPipeline() {
  const about = "A pipeline is a set of steps, each a job or many, which hand their files on.";
  return empty("pipelines", "Run your first pipeline", h("p", null, about), code(EXAMPLE));
}

/** @param {import("../lib/address.js").Page} page */
export default async function ({ root, query, signal }) {
  const wanted = {
    state: query.get("state"),
    label: query.getAll("label"),
    cursor: query.get("cursor"),
    limit: PAGE_SIZE,
  };
  const list = h("div");
  await live(signal, async () => {
    const { pipelines, cursor } = await api.get("/v1/pipelines", { query: wanted, signal });
    const nothing =
      query.size || cursor ? empty("search", "No pipeline here matches") : firstPipeline();
    const rows = pipelines.length
      ? workTable("pipelines", pipelines, (pair) => withLabel(query, pair))
      : nothing;
    patch(list, card(null, [rows, workPager(query, pipelines.length, "pipeline", cursor)]));
  });
  const bar = h("div", { class: "row" }, stateFilter(wanted.state), finder(query));
  patch(root, heading("Pipelines"), bar, activeFilters(query), list);
}
