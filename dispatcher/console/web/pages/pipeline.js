/** One pipeline: its graph, and the jobs of the step that the address names. */
import { href } from "../lib/address.js";
import { api, path } from "../lib/api.js";
import { copyButton } from "../lib/controls.js";
import { h, patch, stylesheet } from "../lib/dom.js";
import { dateTime, plural } from "../lib/format.js";
import { live } from "../lib/live.js";
import { card, empty, heading, labels, state } from "../lib/parts.js";
import {
  PAGE_SIZE,
  isFinal,
  stateFilter,
  steering,
  took,
  verdict,
  workPager,
  workTable,
} from "../lib/work.js";
import { graph } from "./pipeline/graph.js";

await stylesheet("pipeline");

/** @import { Step } from "./pipeline/graph.js" */

/** The step most worth a look. @param {Map<string, Step>} steps */
function usualStep(steps) {
  const tried = [...steps].filter(([, { reason }]) => reason !== "dependency_failed");
  const first = (/** @type {string} */ name) => tried.find(([, { counts }]) => counts[name] > 0);
  return (first("failed") ?? first("running") ?? [...steps][0])[0];
}

/** @param {any} pipeline @param {Map<string, Step>} steps */
function top(pipeline, steps) {
  const jobs = [...steps.values()].reduce((sum, { total }) => sum + (total ?? 0), 0);
  const words = [
    plural(steps.size, "step"),
    plural(jobs, "job"),
    `created ${dateTime(pipeline.created_at)}`,
  ];
  if (pipeline.started_at)
    words.push(`${isFinal(pipeline) ? "took" : "running for"} ${took(pipeline)}`);
  return heading(pipeline.id, {
    parents: [["Pipelines", href("/pipelines")]],
    beside: [
      copyButton(pipeline.id, "Copy the id"),
      state(pipeline.state),
      labels(pipeline.labels, (label) => href("/pipelines", { label })),
    ],
    about: words.join(" · "),
    actions: steering("pipeline", pipeline),
  });
}

/** @param {string} name @param {Step} step @param {URLSearchParams} query @param {AbortSignal} signal */
async function stepCard(name, step, query, signal) {
  const wanted = {
    batch: step.batch,
    state: query.get("state"),
    cursor: query.get("cursor"),
    limit: PAGE_SIZE,
  };
  const { jobs, cursor } = await api.get("/v1/jobs", { query: wanted, signal });
  const why =
    step.reason === "dependency_failed"
      ? "A step that it needs failed."
      : "A step's jobs are made as their turn comes.";
  const rows = jobs.length
    ? workTable("jobs", jobs)
    : empty("jobs", "No jobs here", h("p", null, why));
  const title = h("span", { class: "row" }, name, state(step.state));
  return card(
    title,
    [rows, workPager(query, jobs.length, "job", cursor)],
    step.fan_out && stateFilter(wanted.state, step.counts),
  );
}

/** @param {HTMLElement} root */
function centreChosenStep(root) {
  const [frame, node] = [root.querySelector(".graph"), root.querySelector(".step[aria-current]")];
  if (frame && node instanceof HTMLElement) {
    frame.scrollTo(
      node.offsetLeft + (node.offsetWidth - frame.clientWidth) / 2,
      node.offsetTop + (node.offsetHeight - frame.clientHeight) / 2,
    );
  }
}

/** @param {import("../lib/address.js").Page} page */
export default async function ({ root, id, query, signal }) {
  const route = path`/pipelines/${id}`;
  let hasEnded = false;

  async function update() {
    const pipeline = await api.get(`/v1${route}`, { query: { jobs: false }, signal });
    /** @type {Map<string, Step>} */
    const steps = new Map(Object.entries(pipeline.steps));
    hasEnded = isFinal(pipeline);
    if (steps.size > 0 && !steps.has(query.get("step") ?? "")) {
      query.set("step", usualStep(steps));
      history.replaceState(null, "", href(route, { step: query.get("step") }));
    }
    const chosen = query.get("step") ?? "";
    const step = steps.get(chosen);
    const jobs = step && (await stepCard(chosen, step, query, signal));
    patch(
      root,
      top(pipeline, steps),
      verdict(pipeline),
      step && graph(steps, chosen, (name) => href(route, { step: name })),
      jobs,
    );
  }

  await live(signal, update, () => (hasEnded ? 30_000 : 1000));
  requestAnimationFrame(() => centreChosenStep(root));
}
