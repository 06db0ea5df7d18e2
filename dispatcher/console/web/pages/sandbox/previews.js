/** Links to a sandbox's ports. A preview opens in a tab of its own, at its own origin. */
import { api, request } from "../../lib/api.js";
import { button, copyButton, field } from "../../lib/controls.js";
import { dialog } from "../../lib/dialogs.js";
import { h, patch } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { card, code, empty, time } from "../../lib/parts.js";
import { table } from "../../lib/table.js";
import { peekAt } from "./paths.js";

const PORTS_MAX = 50;
const RENEW_MS = 10 * 60_000;

/** In /proc/net/tcp, a socket's own port, if its state is LISTEN. */
const LISTENER = /^ *\d+: \w+:([0-9A-F]{4}) \S+ 0A /gm;

/** @param {string} route @param {AbortSignal} signal */
async function listeningPorts(route, signal) {
  const read = async (/** @type {string} */ path) =>
    (await request("GET", peekAt(`${route}/files`, path), { signal })).text();
  // A kernel without IPv6 has no second table.
  const text = (await read("/proc/net/tcp")) + (await read("/proc/net/tcp6").catch(() => ""));
  const ports = [...text.matchAll(LISTENER)].map(([, port]) => parseInt(port, 16));
  return [...new Set(ports)].sort((a, b) => a - b).slice(0, PORTS_MAX);
}

/** @param {string} url */
function openLink(url) {
  const props = { class: "button small", href: url, target: "_blank", rel: "noopener noreferrer" };
  return h("a", props, icon("external"), "Open");
}

/** @param {string} route */
async function share(route) {
  /** @type {any} */
  let link;
  const port = h("input", { name: "port", type: "number", min: 1, max: 65535, required: true });
  const expires = h("input", { name: "expires", value: "8h", required: true });
  const body = [field("Port", port), field("Valid for", expires, "30d at most.")];
  async function run(/** @type {Record<string, string>} */ values) {
    link = await api.post(`${route}/previews`, { json: { ...values, port: Number(values.port) } });
  }
  if (!(await dialog({ title: "Link to a port", body, submit: "Make the link", run }))) return;
  const about = h("p", null, "Anyone who has it can use this port. It cannot be revoked.");
  await dialog({ title: "The link", body: [about, code(link.url), openLink(link.url)] });
}

/** @type {import("../../lib/table.js").Column<any>[]} */
const COLUMNS = [
  { title: "Port", class: "mono", cell: ({ port }) => port },
  { title: "Address", class: "mono grow", cell: ({ url }) => new URL(url).host },
  {
    title: "Link expires",
    class: "optional",
    cell: (link) => (link.expires_at ? time(link.expires_at) : "Never: it is public"),
  },
  {
    title: "",
    class: "actions",
    cell: ({ url }) => [copyButton(url, "Copy the link"), openLink(url)],
  },
];

function nothing() {
  const about = h("p", null, "Start a server in the sandbox, and its port appears here.");
  return empty("external", "Nothing is listening", about, code("python3 -m http.server 8000"));
}

/** @type {import("../sandbox.js").View} */
export default async function previewsView({ root, route, signal }) {
  /** @type {Map<number, any>} */
  const links = new Map();
  async function linkTo(/** @type {number} */ port) {
    if (!(links.get(port)?.madeAt > Date.now() - RENEW_MS)) {
      const link = await api.post(`${route}/previews`, { json: { port }, signal });
      links.set(port, { ...link, port, madeAt: Date.now() });
    }
    return links.get(port);
  }
  return async () => {
    const rows = await Promise.all((await listeningPorts(route, signal)).map(linkTo));
    const ports = table("Ports", COLUMNS, rows, { key: ({ port }) => String(port) });
    const other = button("Link to a port", () => share(route), { icon: "plus", look: "small" });
    patch(root, card("Listening ports", rows.length ? ports : nothing(), other));
  };
}
