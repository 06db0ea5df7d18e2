/** The tables of queues and of workers. */
import { href } from "./address.js";
import { api, path } from "./api.js";
import { button } from "./controls.js";
import { h, stylesheet } from "./dom.js";
import { bytes, count, duration } from "./format.js";
import { badge, empty, meter, state } from "./parts.js";
import { may } from "./session.js";
import { table } from "./table.js";

await stylesheet("fleet");

/**
 * @typedef {{name: string, paused: boolean, waiting: number, delayed: number, running: number,
 *   oldest_ms: number | null, workers: number}} Queue
 * @typedef {{cpu: number, memory_bytes: number, disk_bytes: number}} Room
 * @typedef {{id: string, host: string, queues: string[] | null, draining: boolean, running: number,
 *   size: Room, room: Room, free: Room}} Worker
 */

/** @param {Queue} queue */
function queueState({ paused, workers, waiting, running }) {
  if (paused) return state("paused");
  if (workers === 0) return badge("no worker", waiting ? "bad" : "idle", "warning");
  return waiting + running ? badge("active", "busy") : badge("idle");
}

/** @param {Queue} queue */
function pauseButton({ name, paused }) {
  const send = () => api.post(path`/v1/queues/${name}/${paused ? "resume" : "pause"}`);
  return button(paused ? "Resume" : "Pause", send, {
    icon: paused ? "play" : "pause",
    look: "small",
  });
}

/** @param {Queue[]} queues @param {string[]} [without] the titles of columns to leave out */
export function queueTable(queues, without = []) {
  /** @type {import("./table.js").Column<Queue>[]} */
  const columns = [
    { title: "Queue", cell: ({ name }) => name, class: "grow" },
    { title: "State", cell: queueState, class: "optional" },
    { title: "Waiting", cell: ({ waiting }) => count(waiting), class: "number" },
    { title: "Running", cell: ({ running }) => count(running), class: "number optional" },
    { title: "Delayed", cell: ({ delayed }) => count(delayed), class: "number optional" },
    {
      title: "Longest wait",
      cell: ({ oldest_ms }) => duration(oldest_ms),
      class: "number optional",
    },
    { title: "Workers", cell: ({ workers }) => count(workers), class: "number optional" },
  ];
  if (may("admin")) columns.push({ title: "", cell: pauseButton, class: "actions" });
  return table(
    "Queues",
    columns.filter(({ title }) => !without.includes(title)),
    queues,
    {
      key: ({ name }) => name,
      href: ({ name }) => href("/jobs", { queue: name }),
    },
  );
}

/** How much of a worker's room its sandboxes hold. @param {string} title @param {keyof Room} of @param {(amount: number) => string} format */
function roomColumn(title, of, format) {
  const cell = (/** @type {Worker} */ { room, free }) => {
    const held = room[of] - free[of];
    const words = h("small", { class: "number" }, `${format(held)} of ${format(room[of])}`);
    return h(
      "div",
      { class: "room" },
      words,
      meter(title, held / room[of], held / room[of] > 0.9 ? "wait" : undefined),
    );
  };
  return { title, cell, class: of === "memory_bytes" ? "" : "optional" };
}

/** @param {Worker[]} workers */
export function workerTable(workers) {
  if (workers.length === 0) {
    const about = h(
      "p",
      null,
      "None has been heard from in the last 15 seconds, so no job can start.",
    );
    return empty("workers", "No workers", about);
  }
  /** @type {import("./table.js").Column<Worker>[]} */
  const columns = [
    {
      title: "Worker",
      class: "grow",
      cell: ({ host, id }) => [
        h("strong", null, host),
        " ",
        h("span", { class: "mono muted optional" }, id),
      ],
    },
    {
      title: "State",
      class: "optional",
      cell: ({ draining }) => (draining ? badge("draining", "wait") : badge("ready", "good")),
    },
    {
      title: "Queues",
      class: "optional served",
      cell: ({ queues }) => queues?.join(", ") ?? h("span", { class: "muted" }, "all"),
    },
    { title: "Running", class: "number", cell: ({ running }) => count(running) },
    roomColumn("CPU", "cpu", count),
    roomColumn("Memory", "memory_bytes", bytes),
    roomColumn("Disk", "disk_bytes", bytes),
  ];
  return table("Workers", columns, workers, { key: ({ id }) => id });
}
