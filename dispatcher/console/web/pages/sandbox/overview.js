/** A sandbox's order, and what it uses. */
import { href } from "../../lib/address.js";
import { api, path } from "../../lib/api.js";
import { h, patch } from "../../lib/dom.js";
import { bytes, dateTime } from "../../lib/format.js";
import { card, facts, labels, meter } from "../../lib/parts.js";

/** @param {string} title @param {string} used @param {string} limit @param {number} share */
function gauge(title, used, limit, share) {
  const figure = h("p", null, used, h("small", null, ` of ${limit}`));
  const bar = meter(title, share, share > 0.9 ? "bad" : undefined);
  return card(null, h("div", { class: "reading" }, h("h2", null, title), figure, bar));
}

/** @param {any} usage */
function gauges({ samples, limits }) {
  const now = samples.at(-1);
  const cores = `${limits.cpu_millis / 1000} CPU`;
  const size = (/** @type {string} */ title, /** @type {string} */ name) =>
    gauge(title, bytes(now[name]), bytes(limits[name]), now[name] / limits[name]);
  return h(
    "div",
    { class: "grid readings", "data-key": "usage" },
    gauge("CPU", `${Math.round(now.cpu_percent)}%`, cores, now.cpu_percent / 100),
    size("Memory", "memory_bytes"),
    size("Disk", "disk_bytes"),
  );
}

/** @param {string | undefined} text */
const mono = (text) => text && h("code", null, text);

/** @param {Record<string, string>} pairs */
const hasAny = (pairs) => Object.keys(pairs).length > 0;

/** @param {any} sandbox */
function order(sandbox) {
  const { network, limits } = sandbox;
  const template = href(path`/templates/${sandbox.template}`);
  const like = (/** @type {string} */ label) => href("/sandboxes", { label });
  return facts([
    ["Template", h("a", { href: template }, sandbox.template)],
    ["Runtime", sandbox.runtime],
    ["Limits", `${limits.cpu} CPU, ${limits.memory} of memory, ${limits.disk} of disk`],
    ["Network", network?.allow ? mono(network.allow.join(", ")) : network],
    ["User", mono(sandbox.user)],
    ["Folder", mono(sandbox.workdir)],
    ["Repository", mono(sandbox.git?.url)],
    ["Secrets", mono(sandbox.secrets?.join(", "))],
    ["Previews", sandbox.public ? "Public" : "By signed link"],
    ["Labels", hasAny(sandbox.labels) && labels(sandbox.labels, like)],
  ]);
}

/** @param {any} sandbox */
function life(sandbox) {
  const at = (/** @type {string | null} */ time) => time && dateTime(time);
  return facts([
    ["Created", at(sandbox.created_at)],
    ["Started", at(sandbox.started_at)],
    ["Expires", sandbox.state === "running" && at(sandbox.expires_at)],
    ["Stopped", at(sandbox.stopped_at)],
    ["At expiry", sandbox.on_expiry === "pause" ? "Pauses" : "Ends"],
    ["While paused", sandbox.wake ? "Any use resumes it" : "Waits to be resumed"],
    ["Longest run", sandbox.limits.timeout],
  ]);
}

/** @type {import("../sandbox.js").View} */
export default async function overviewView({ root, route, signal }) {
  return async (sandbox) => {
    const usage = sandbox.state === "running" && (await api.get(`${route}/usage`, { signal }));
    patch(
      root,
      usage && gauges(usage),
      h("div", { class: "grid" }, card("Order", order(sandbox)), card("Life", life(sandbox))),
      hasAny(sandbox.metadata) && card("Metadata", facts(Object.entries(sandbox.metadata))),
    );
  };
}
