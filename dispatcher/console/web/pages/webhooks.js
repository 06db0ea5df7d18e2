/** The deliveries of the project's webhooks. */
import { go, href, hrefWith } from "../lib/address.js";
import { api, path } from "../lib/api.js";
import { button, searchBox, tabs } from "../lib/controls.js";
import { dialog } from "../lib/dialogs.js";
import { h, patch } from "../lib/dom.js";
import { NOTHING, count, dateTime, duration } from "../lib/format.js";
import { live } from "../lib/live.js";
import { badge, card, code, empty, facts, heading, state, time } from "../lib/parts.js";
import { pager, table } from "../lib/table.js";

const PAGE = 50;
const STATES = { "": "All", pending: "Pending", delivered: "Delivered", failed: "Failed" };

/** @param {any} delivery */
function stateOf({ state: name }) {
  if (name === "pending") return badge(name, "wait", "clock");
  return name === "delivered" ? badge(name, "good", "succeeded") : state(name);
}

/** An event's type starts with the kind of its subject. @param {any} delivery */
function subjectLink({ type, subject }) {
  return h("a", { href: href(path`/${type.split(".")[0]}s/${subject}`) }, subject);
}

/** @param {any} attempt */
const answerOf = (attempt) => attempt?.error ?? attempt?.status ?? NOTHING;

/** @param {any} delivery */
function showAttempts(delivery) {
  /** @type {any[]} */
  const attempts = delivery.attempts;
  const body = facts([
    ["Id", h("code", null, delivery.id)],
    ["URL", delivery.url],
    ["Next try", delivery.state === "pending" && delivery.due_at && time(delivery.due_at)],
    ...attempts.map(
      (each) =>
        /** @type {[string, string]} */ ([
          dateTime(each.at),
          `${answerOf(each)}, after ${duration(each.duration_ms)}`,
        ]),
    ),
  ]);
  return dialog({ title: `${delivery.type} of ${delivery.subject}`, body });
}

/** @type {import("../lib/table.js").Column<any>[]} */
const COLUMNS = [
  { title: "Subject", class: "mono name", cell: subjectLink },
  { title: "State", cell: stateOf },
  { title: "Event", class: "mono optional", cell: ({ type }) => type },
  { title: "URL", class: "grow optional", cell: ({ url }) => url },
  {
    title: "Last answer",
    class: "name optional",
    cell: ({ attempts }) => answerOf(attempts.at(-1)),
  },
  { title: "Tries", class: "number optional", cell: ({ attempts }) => count(attempts.length) },
  { title: "Created", class: "optional", cell: (each) => time(each.created_at) },
  {
    title: "",
    class: "actions",
    cell: (each) => button("Details", () => showAttempts(each), { look: "quiet small" }),
  },
];

/** @param {string} chosen @param {string} subject */
function filters(chosen, subject) {
  const items = Object.entries(STATES).map(([name, label]) => ({
    label,
    href: hrefWith({ state: name, cursor: null }),
    isCurrent: name === chosen,
  }));
  function onsubmit(/** @type {any} */ event) {
    event.preventDefault();
    go(hrefWith({ subject: event.target.elements.subject.value.trim(), cursor: null }));
  }
  const box = searchBox("The id of a job, pipeline or schedule", {
    name: "subject",
    value: subject,
  });
  return h("form", { class: "row", onsubmit }, tabs("State", items, "segments"), box);
}

/** @param {boolean} isFiltered */
function nothing(isFiltered) {
  if (isFiltered) return empty("search", "No delivery matches");
  const about = h("p", null, "A job's webhook, or the project's, is told how the job ended.");
  const example = code("mayfly run --webhook https://example.com/done -- make");
  return empty("webhooks", "No deliveries yet", about, example);
}

/** @param {import("../lib/address.js").Page} page */
export default async function webhooksPage({ root, query, signal }) {
  const [chosen, subject, from] = ["state", "subject", "cursor"].map(
    (name) => query.get(name) ?? "",
  );
  const list = h("div");
  root.append(heading("Webhooks"), filters(chosen, subject), list);
  await live(signal, async () => {
    const asked = { state: chosen, subject, limit: PAGE, cursor: from };
    const { deliveries, cursor } = await api.get("/v1/webhooks", { query: asked, signal });
    const rows = table("Deliveries", COLUMNS, deliveries, { key: ({ id }) => id });
    const pages = pager(
      "Newest first",
      from && hrefWith({ cursor: null }),
      cursor && hrefWith({ cursor }),
    );
    const isEmpty = !deliveries.length && !from && !cursor;
    patch(list, card(null, isEmpty ? nothing(Boolean(chosen || subject)) : [rows, pages]));
  });
}
