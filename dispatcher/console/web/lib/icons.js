/** Icons, as strokes on a grid of 16. */
import { svg } from "./dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5z";
const SHEET = "M9 1.75H3.25v12.5h9.5V5.5zM9 1.75V5.5h3.75";

const PATHS = {
  overview: "M1.5 8.5h2.75L6 3l3.5 10 2-4.5h3",
  jobs: "M2 4h.01M5.25 4H14M2 8h.01M5.25 8H14M2 12h.01M5.25 12H14",
  pipelines: "M1.5 6.25H5v3.5H1.5zM11 2h3.5v3.5H11zM11 10.5h3.5V14H11zM5 8h3M11 3.75H8v8.5h3",
  schedules: "M2.25 3.5h11.5v10.25H2.25zM2.25 6.75h11.5M5.25 2v2.5M10.75 2v2.5",
  sandboxes: "M8 1.5l5.75 3.25v6.5L8 14.5l-5.75-3.25v-6.5zM2.25 4.75L8 8l5.75-3.25M8 8v6.5",
  queues: "M2 9l1.75-6h8.5L14 9v4H2zM2 9h3.5l.75 1.5h3.5L10.5 9H14",
  workers: "M2 2.5h12V7H2zM2 9h12v4.5H2zM4.5 4.75h.01M4.5 11.25h.01",
  templates: "M8 2l6.25 3L8 8 1.75 5zM1.75 8L8 11l6.25-3M1.75 11L8 14l6.25-3",
  keys: "M5 8a3 3 0 1 0 0 6 3 3 0 0 0 0-6zM7.25 8.75L13.5 2.5M11.5 4.5l2 2",
  secrets: "M3.25 7h9.5v7h-9.5zM5.25 7V4.75a2.75 2.75 0 0 1 5.5 0V7M8 10v1.25",
  webhooks: "M14 2L7 9M14 2L9.5 14 7 9 2 6.5z",
  settings: "M2 4.5h6.5M11.5 4.5H14M2 11.5h2.5M7.5 11.5H14M8.5 3h3v3h-3zM4.5 10h3v3h-3z",
  clock: `${RING}M8 4.75V8l2.25 1.25`,
  running: "M8 1.75A6.25 6.25 0 1 1 1.75 8",
  succeeded: `${RING}M5.5 8.25l1.75 1.75 3.25-3.75`,
  failed: `${RING}M6 6l4 4M10 6l-4 4`,
  cancelled: `${RING}M3.75 3.75l8.5 8.5`,
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5h.01",
  help: `${RING}M6.25 6.25a1.75 1.75 0 1 1 2.5 1.6c-.5.25-.75.6-.75 1.15M8 11.25h.01`,
  search: "M7 2.25a4.75 4.75 0 1 0 0 9.5 4.75 4.75 0 0 0 0-9.5zM10.5 10.5L14 14",
  plus: "M8 3v10M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  check: "M3 8.5l3.25 3.25L13 4.5",
  copy: "M5.75 5.75h8v8h-8zM10.25 3.5V2.25h-8v8H3.5",
  retry: "M2.5 2.5V6H6M2.75 6A5.6 5.6 0 1 1 2.5 9",
  play: "M4.5 2.75L13 8l-8.5 5.25z",
  pause: "M5.5 3v10M10.5 3v10",
  trash: "M2.5 4.25h11M6 4V2.25h4V4M3.75 4.5l.5 9.25h7.5l.5-9.25",
  download: "M8 2v8M4.75 7L8 10.25 11.25 7M2.5 13.5h11",
  upload: "M8 10.5v-8M4.75 5.5L8 2.25l3.25 3.25M2.5 13.5h11",
  external: "M6.5 3.25h-4V13.5h10.25v-4M9.5 2.25h4.25V6.5M13.5 2.5l-6 6",
  terminal: "M3 4.5L6.5 8 3 11.5M8.5 12H13",
  file: SHEET,
  folder: "M1.75 3h4.5l1.5 2h6.5v8H1.75z",
  image: "M2 2.5h12v11H2zM2 11.5L6 8l3 2.5L11 9l3 2.5M10.5 5.75h.01",
  video: "M1.75 4h9v8h-9zM10.75 7l3.5-2v6l-3.5-2",
  audio: "M2 7v2M5 4.5v7M8 2v12M11 5v6M14 7v2",
  left: "M10 3.5L5.5 8l4.5 4.5",
  right: "M6 3.5L10.5 8 6 12.5",
  menu: "M2 4h12M2 8h12M2 12h12",
  theme: `${RING}M8 2v12M8 5h5M8 8h6M8 11h5`,
  leave: "M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3",
};

/** @typedef {keyof typeof PATHS} IconName */

/** It is for the eye alone: put words beside it. @param {IconName} name */
export function icon(name) {
  const props = { class: `icon icon-${name}`, viewBox: "0 0 16 16", "aria-hidden": true };
  return svg("svg", props, svg("path", { d: PATHS[name] }));
}
