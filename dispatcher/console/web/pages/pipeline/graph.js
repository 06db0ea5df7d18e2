/** Draws a pipeline. A step is one box, however many jobs it has. */
import { h, svg } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { stateIcon, toneOf } from "../../lib/parts.js";
import { cause, tally } from "../../lib/work.js";
import { HEIGHT, WIDTH, layOut } from "./layout.js";

/** @import { Slot } from "./layout.js" */
/** @typedef {{state: string, reason: string | null, needs: string[], fan_out: boolean, total: number | null, batch: string, counts: Record<string, number>}} Step */

/** @param {Step} step */
function caption(step) {
  const { state, fan_out, total, counts } = step;
  if (!fan_out || !total) return cause(step) || state;
  const failed =
    counts.failed > 0 && h("span", { class: "bad toned" }, `${count(counts.failed)} failed`);
  return [h("span", null, `${count(counts.succeeded)} of ${count(total)}`), failed];
}

/** @param {Slot} slot @param {Step} step @param {boolean} isChosen @param {string} href */
function box({ name, x, y }, step, isChosen, href) {
  const needs = step.needs.length ? `, after ${step.needs.join(", ")}` : "";
  const props = {
    "data-key": name,
    class: `step ${toneOf(step.state)}${step.fan_out ? " fan-out" : ""}`,
    href,
    title: `${name}: ${step.state}${needs}`,
    "aria-current": isChosen ? "true" : null,
    style: {
      left: `${x}px`,
      top: `${y - HEIGHT / 2}px`,
      width: `${WIDTH}px`,
      height: `${HEIGHT}px`,
    },
  };
  return h(
    "a",
    props,
    h("div", null, stateIcon(step.state), h("strong", null, name)),
    h("small", null, caption(step)),
    tally(step.counts),
  );
}

/** The line from a source to the slot, and on through it if it is a lane. @param {Slot} from @param {Slot} to */
function curve(from, to) {
  const middle = (from.x + WIDTH + to.x) / 2;
  return `M${from.x + WIDTH} ${from.y}C${middle} ${from.y} ${middle} ${to.y} ${to.x} ${to.y}${to.height ? "" : `h${WIDTH}`}`;
}

/** @param {Map<string, Step>} steps @param {string} chosen @param {(name: string) => string} hrefOf */
export function graph(steps, chosen, hrefOf) {
  const stepOf = (/** @type {Slot} */ { name }) => /** @type {Step} */ (steps.get(name));
  const { slots, width, height } = layOut(
    new Map([...steps].map(([name, { needs }]) => [name, needs])),
  );
  const edges = slots.flatMap((to) => to.sources.map((from) => ({ from, to })));
  const lines = ["queued", "running", "failed", "cancelled", "succeeded"].map((state) => {
    const curves = edges
      .filter(({ from }) => stepOf(from).state === state)
      .map(({ from, to }) => curve(from, to));
    return svg("path", { class: state, d: curves.join("") });
  });
  const boxes = slots
    .filter(({ height }) => height)
    .map((slot) => box(slot, stepOf(slot), slot.name === chosen, hrefOf(slot.name)));
  const style = { width: `${width}px`, height: `${height}px` };
  const canvas = h(
    "div",
    { style },
    svg("svg", { width, height, "aria-hidden": true }, lines),
    boxes,
  );
  return h("nav", { class: "card graph", "data-key": "graph", "aria-label": "Steps" }, canvas);
}
