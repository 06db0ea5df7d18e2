/** The project's queues. */
import { api } from "../lib/api.js";
import { patch } from "../lib/dom.js";
import { queueTable } from "../lib/fleet.js";
import { live } from "../lib/live.js";
import { card, heading } from "../lib/parts.js";

const ABOUT = "A paused queue still takes jobs, and starts none. Those that run go on.";

/** @param {import("../lib/address.js").Page} page */
export default async function ({ root, signal }) {
  await live(signal, async () => {
    const { queues } = await api.get("/v1/queues", { signal });
    patch(root, heading("Queues", { about: ABOUT }), card(null, queueTable(queues)));
  });
}
