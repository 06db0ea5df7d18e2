/** A chart's axes. A place on one is a share of its length, from 0 to 1. */

/** @typedef {{ticks: number[], place: (value: number) => number}} Scale */

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];

/** From 0, in round and whole steps. @param {number[]} values @returns {Scale} */
export function linear(values) {
  const most = Math.max(...values, 1);
  const power = 10 ** Math.max(Math.floor(Math.log10(most / 4)), 0);
  const step = power * ([1, 2, 5].find((times) => times * power * 4 >= most) ?? 10);
  const steps = Math.ceil(most / step);
  const ticks = Array.from({ length: steps + 1 }, (_, index) => index * step);
  return { ticks, place: (value) => value / (steps * step) };
}

const TIMES = [1, 10, 100, SECOND, 10 * SECOND, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY];

/** For milliseconds, where the slowest may take a thousand times the median. @param {number[]} values @returns {Scale} */
export function logarithmic(values) {
  const most = Math.max(...values, 2);
  const top = TIMES.find((time) => time >= most) ?? most;
  const bottom = TIMES.findLast((time) => time <= Math.min(...values, top / 100)) ?? 1;
  const ticks = TIMES.filter((time) => time >= bottom && time <= top).reverse();
  return {
    ticks: ticks.length > 6 ? ticks.filter((_, index) => index % 2 === 0) : ticks,
    place: (value) => Math.log(Math.max(value, bottom) / bottom) / Math.log(top / bottom),
  };
}

const SPANS = [10 * SECOND, 30 * SECOND, ...[1, 3, 15].map((n) => n * MINUTE), HOUR, 6 * HOUR, DAY];

/** Round times of the reader's clock, with their labels. @param {number} from @param {number} to */
export function clockTicks(from, to) {
  const span = SPANS.find((each) => each * 7 >= to - from) ?? DAY;
  const zone = new Date(to).getTimezoneOffset() * MINUTE;
  /** @type {Intl.DateTimeFormatOptions} */
  const style =
    span === DAY ? { weekday: "short" } : { timeStyle: span < MINUTE ? "medium" : "short" };
  const format = new Intl.DateTimeFormat("en-GB", style);
  const ticks = [];
  for (let at = Math.ceil((from - zone) / span) * span + zone; at < to; at += span) {
    ticks.push({ place: (at - from) / (to - from), label: format.format(at) });
  }
  return ticks;
}
