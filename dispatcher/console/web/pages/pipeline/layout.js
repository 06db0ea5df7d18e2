/** Places a graph's steps in columns, each to the right of all that it needs. */

export const WIDTH = 172;
export const HEIGHT = 72;
const COLUMN_GAP = 48;
const ROW_GAP = 18;

/**
 * A step, or with no height the lane that a step's edges take through a column that they pass.
 * @typedef {{name: string, x: number, y: number, height: number, sources: Slot[]}} Slot
 */

/** Each step's column. The order of a JSON object's keys is not to be relied on. @param {Map<string, string[]>} needs */
function depthsOf(needs) {
  /** @type {Map<string, number>} */
  const depths = new Map();
  /** @param {string} name @returns {number} */
  function depthOf(name) {
    const depth = depths.get(name) ?? Math.max(-1, ...(needs.get(name) ?? []).map(depthOf)) + 1;
    depths.set(name, depth);
    return depth;
  }
  for (const name of needs.keys()) depthOf(name);
  return depths;
}

/** @param {Map<string, string[]>} needs */
function columnsOf(needs) {
  const depths = [...depthsOf(needs)].sort(([, a], [, b]) => a - b);
  /** @type {Map<string, Slot>[]} */
  const columns = [];
  /** @param {number} depth @param {string} name @param {number} height @param {string[]} needed @returns {Slot} */
  function add(depth, name, height, needed) {
    const sources = needed.map(
      (each) => columns[depth - 1].get(each) ?? add(depth - 1, each, 0, [each]),
    );
    const slot = { name, x: depth * (WIDTH + COLUMN_GAP), y: 0, height, sources };
    (columns[depth] ??= new Map()).set(name, slot);
    return slot;
  }
  for (const [name, depth] of depths) add(depth, name, HEIGHT, needs.get(name) ?? []);
  return columns.map((column) => [...column.values()]);
}

/** @param {number[]} values */
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / (values.length || 1);

/** Puts each slot's middle level with its sources, as far as its neighbours let it. @param {Slot[]} column */
function arrange(column) {
  const wishes = column.map((slot) => ({ slot, y: mean(slot.sources.map(({ y }) => y)) }));
  let free = -Infinity;
  for (const { slot, y } of wishes.sort((a, b) => a.y - b.y)) {
    slot.y = Math.max(y, free + slot.height / 2);
    free = slot.y + slot.height / 2 + ROW_GAP;
  }
  const drift = mean(wishes.map(({ slot, y }) => slot.y - y));
  for (const slot of column) slot.y -= drift;
}

/** @param {Map<string, string[]>} needs by step */
export function layOut(needs) {
  const columns = columnsOf(needs);
  columns.forEach(arrange);
  const slots = columns.flat();
  const top = slots.reduce((least, { y, height }) => Math.min(least, y - height / 2 - 1), Infinity);
  for (const slot of slots) slot.y -= top;
  const height = slots.reduce((most, { y, height }) => Math.max(most, y + height / 2 + 1), 0);
  return { slots, height, width: columns.length * (WIDTH + COLUMN_GAP) - COLUMN_GAP };
}
