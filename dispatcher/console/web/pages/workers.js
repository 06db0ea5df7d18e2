/** The fleet's workers. */
import { api } from "../lib/api.js";
import { patch } from "../lib/dom.js";
import { workerTable } from "../lib/fleet.js";
import { live } from "../lib/live.js";
import { card, heading } from "../lib/parts.js";

const ABOUT =
  "They serve every project. The bars show the limits of what runs there, and not its use; CPU is overcommitted.";

/** @param {import("../lib/address.js").Page} page */
export default async function ({ root, signal }) {
  await live(signal, async () => {
    const { workers } = await api.get("/v1/workers", { signal });
    patch(root, heading("Workers", { about: ABOUT }), card(null, workerTable(workers)));
  });
}
