/** A chart over time, with a read-out that follows the pointer or the arrow keys. It can be patched. */
import { clockTicks, linear } from "./axes.js";
import { h, patch, stylesheet, svg } from "./dom.js";
import { count, dateTime } from "./format.js";

await stylesheet("chart");

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {string} tone a class that sets --tone
 * @property {(number | null)[]} values one for each step; null leaves a gap
 * @property {"bars" | "line" | "area"} look bars stand on those before them
 *
 * @typedef {object} Chart
 * @property {string} label its own on the page
 * @property {number} from when the first step starts
 * @property {number} stepMs
 * @property {Series[]} series
 * @property {(value: number | null) => string} [format]
 * @property {(values: number[]) => import("./axes.js").Scale} [scale]
 * @property {string} [nothing] what it says if it has nothing to draw
 */

/** The one step of one chart that is being read. It is here so that it outlasts a patch. */
let reading = { label: "", at: 0 };

/** 20K, for an axis. */
const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;

/** @param {number} share */
const percent = (share) => `${(share * 100).toFixed(2)}%`;

/** @param {Chart} chart */
const stepsOf = ({ series }) => series[0].values.length;

/** The step that is being read, if any. @param {Chart} chart */
function readStep({ label, from, stepMs }) {
  return reading.label === label ? Math.max(Math.round((reading.at - from) / stepMs), 0) : null;
}

/** Each series with where its values start, and how high they reach. @param {Series[]} series */
function stack(series) {
  let floor = series[0].values.map(() => 0);
  return series.map((each) => {
    if (each.look !== "bars") return { ...each, bottoms: [], tops: each.values };
    const bottoms = floor;
    floor = floor.map((below, step) => below + (each.values[step] ?? 0));
    return { ...each, bottoms, tops: floor };
  });
}

/** In units of a step across, and of the whole height upwards. @param {ReturnType<stack>[0]} series @param {(value: number) => number} place */
function marks({ name, tone, look, values, bottoms, tops }, place) {
  const y = (/** @type {number | null} */ value) => (100 - 100 * place(value ?? 0)).toFixed(2);
  const pieces = values.map((value, x) => {
    if (look === "bars")
      return value ? `M${x + 0.14} ${y(bottoms[x])}V${y(tops[x])}h.72V${y(bottoms[x])}z` : "";
    const isJoined = x > 0 && values[x - 1] !== null;
    return value === null ? "" : `${isJoined ? "L" : "M"}${x + 0.5} ${y(value)}h0`;
  });
  const under = values.map((value, x) => `L${x + 0.5} ${y(value)}`).join("");
  const isAlone = (/** @type {number} */ x) => (values[x - 1] ?? values[x + 1] ?? null) === null;
  const dots = pieces.filter((_, x) => look !== "bars" && isAlone(x));
  return svg(
    "g",
    { class: tone, "data-key": name },
    look === "area" && svg("path", { class: "under", d: `M.5 100${under}V100z` }),
    svg("path", { class: look === "bars" ? "bars" : "line", d: pieces.join("") }),
    dots.some(Boolean) && svg("path", { class: "line dots", d: dots.join("") }),
  );
}

/** @param {Chart} chart @param {number} step */
function figuresAt({ from, stepMs, series, format = count }, step) {
  const rows = series.map(({ name, tone, values }) => ({ name, tone, text: format(values[step]) }));
  return { when: dateTime(from + step * stepMs), rows };
}

/** @param {Chart} chart @param {number} step */
function readOut(chart, step) {
  const { when, rows } = figuresAt(chart, step);
  const place = (step + 0.5) / stepsOf(chart);
  const lines = rows.map(({ name, tone, text }) =>
    h("div", { class: `key ${tone}` }, name, h("strong", { class: "push number" }, text)),
  );
  return [
    h("div", { class: "crosshair", style: { left: percent(place) } }),
    h(
      "div",
      {
        class: "read-out",
        style: { "--at": percent(place) },
        "data-side": place < 0.5 ? "right" : "left",
      },
      h("small", null, when),
      lines,
    ),
  ];
}

/** To a screen reader it is a slider over time. @param {Chart} chart */
function controls(chart) {
  const last = stepsOf(chart) - 1;
  const now = readStep(chart) ?? last;
  /** @param {Event} event @param {number | null} step */
  function read({ currentTarget }, step) {
    const at = chart.from + Math.min(Math.max(step ?? 0, 0), last) * chart.stepMs;
    reading = { label: step === null ? "" : chart.label, at };
    const figure = /** @type {Element} */ (/** @type {Element} */ (currentTarget).parentElement);
    patch(figure, contents(chart));
  }
  /** @param {PointerEvent & {currentTarget: Element}} event */
  function point(event) {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    read(event, Math.floor(((event.clientX - left) / width) * (last + 1)));
  }
  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const step = {
      ArrowLeft: now - 1,
      ArrowRight: now + 1,
      PageDown: now - 10,
      PageUp: now + 10,
      Home: 0,
      End: last,
      Escape: null,
    }[event.key];
    if (step === undefined) return;
    event.preventDefault();
    read(event, step);
  }
  const { when, rows } = figuresAt(chart, now);
  return {
    role: "slider",
    tabindex: 0,
    "aria-label": chart.label,
    "aria-valuemax": last,
    "aria-valuenow": now,
    "aria-valuetext": `${when}: ${rows.map(({ name, text }) => `${name} ${text}`).join(", ")}`,
    onkeydown,
    onpointermove: point,
    onpointerdown: point,
    onpointerleave: (/** @type {PointerEvent} */ event) =>
      event.pointerType === "mouse" && read(event, null),
    onfocus: (/** @type {Event} */ event) => read(event, now),
    onblur: (/** @type {Event} */ event) => read(event, null),
  };
}

/** @param {Chart} chart */
function contents(chart) {
  const { from, stepMs, series, format = compact, scale = linear, nothing } = chart;
  const stacked = stack(series);
  const heights = stacked.flatMap(({ tops }) => tops.flatMap((top) => top ?? []));
  const { ticks, place } = scale(heights);
  const [steps, step] = [stepsOf(chart), readStep(chart)];
  const levels = ticks.map((tick) =>
    h(
      "div",
      { class: "level", style: { bottom: percent(place(tick)) } },
      h("span", null, format(tick)),
    ),
  );
  const times = clockTicks(from, from + steps * stepMs).map(({ place, label }) =>
    h("span", { class: "moment", style: { left: percent(place) } }, label),
  );
  const isBlank = scale === linear ? !heights.some(Boolean) : heights.length === 0;
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${steps} 100`, preserveAspectRatio: "none" },
    stacked.map((each) => marks(each, place)),
  );
  return h(
    "div",
    { class: "plot", ...controls(chart) },
    h("div", { class: "axes" }, levels, times),
    drawing,
    isBlank && nothing && h("p", { class: "blank" }, h("span", null, nothing)),
    step !== null && readOut(chart, step),
  );
}

/** Its height is --chart-height. @param {Chart} chart */
export const chart = (chart) => h("figure", { class: "chart" }, contents(chart));

/** @param {Series[]} series */
export function legend(series) {
  return h(
    "div",
    { class: "legend" },
    series.map(({ name, tone }) => h("span", { class: `key ${tone}` }, name)),
  );
}
