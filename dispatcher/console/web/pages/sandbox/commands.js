/** What has run in a sandbox, and what one command printed. */
import { go, hrefWith } from "../../lib/address.js";
import { api, path } from "../../lib/api.js";
import { button } from "../../lib/controls.js";
import { dialog, messageOf, toast } from "../../lib/dialogs.js";
import { h, patch } from "../../lib/dom.js";
import { NOTHING, duration } from "../../lib/format.js";
import { logView } from "../../lib/log-view.js";
import { badge, card, empty, notice, state, time } from "../../lib/parts.js";
import { may } from "../../lib/session.js";
import { table } from "../../lib/table.js";
import { ending, followOutput } from "./output.js";

/** @param {any} record */
const textOf = ({ command }) => [command].flat().join(" ");

/** @param {any} record */
function stateOf(record) {
  if (record.state !== "ended") return state(record.state);
  const isGood = record.exit_code === 0;
  return badge(ending(record), isGood ? "good" : "bad", isGood ? "succeeded" : "failed");
}

/** @param {any} record */
function timeTaken({ state: name, started_at, finished_at }) {
  const end = name === "running" ? Date.now() : Date.parse(finished_at);
  return end ? duration(Math.max(end - Date.parse(started_at), 0)) : NOTHING;
}

/** @param {string} route @param {any} record */
function kill(route, record) {
  const body = h(
    "p",
    null,
    h("code", null, textOf(record)),
    " ends, with all that it has started.",
  );
  const run = () => api.post(`${route}/commands/${record.id}/signal`, { json: { signal: "KILL" } });
  return dialog({
    title: `Kill command ${record.id}?`,
    body,
    submit: "Kill",
    isDangerous: true,
    run,
  });
}

/** @param {string} route @returns {import("../../lib/table.js").Column<any>[]} */
function columns(route) {
  /** @param {any} record */
  function actions(record) {
    const href = hrefWith({ tab: "terminal", command: record.id });
    return [
      record.terminal && h("a", { class: "button small", href }, "Attach"),
      button("Kill", () => kill(route, record), { look: "small danger" }),
    ];
  }
  return [
    { title: "Command", class: "mono grow", cell: textOf },
    { title: "State", cell: stateOf },
    { title: "Id", class: "number muted optional", cell: ({ id }) => id },
    { title: "User", class: "name optional", cell: ({ user }) => user },
    { title: "Started", class: "optional", cell: (record) => time(record.started_at) },
    { title: "Took", class: "number optional", cell: timeTaken },
    {
      title: "",
      class: "actions",
      cell: (each) => each.state === "running" && may("submit") && actions(each),
    },
  ];
}

/** @param {string} route */
function runForm(route) {
  const words = { placeholder: "A shell command", "aria-label": "Command", spellcheck: "false" };
  const input = h("input", { ...words, class: "mono", required: true, autocomplete: "off" });
  const submit = h("button", { class: "button primary" }, "Run");
  async function onsubmit(/** @type {Event} */ event) {
    event.preventDefault();
    submit.disabled = true;
    await api.post(`${route}/commands`, { json: { command: input.value } }).then(
      ({ id }) => go(hrefWith({ command: id })),
      (error) => toast(messageOf(error), "bad"),
    );
    submit.disabled = false;
  }
  return h("form", { class: "row run", onsubmit }, input, submit);
}

/** @param {string} route @param {string} id @param {AbortSignal} signal */
function output(route, id, signal) {
  const log = logView(`Output of command ${id}`);
  const reader = {
    begin: () => log.clear(),
    write: (/** @type {string} */ text) => log.append(text),
  };
  followOutput(route + path`/commands/${id}`, reader, signal).catch((error) =>
    log.element.replaceWith(notice("idle", messageOf(error))),
  );
  log.element.style.setProperty("--log-height", "40dvh");
  return card(`Output of command ${id}`, log.element);
}

/** @type {import("../sandbox.js").View} */
export default async function commandsView({ root, route, query, signal }) {
  const [form, list, chosen] = [runForm(route), h("div"), query.get("command")];
  root.append(form, ...(chosen ? [output(route, chosen, signal)] : []), list);
  return async (sandbox) => {
    form.hidden = sandbox.state !== "running" || !may("submit");
    const { commands } = await api.get(`${route}/commands`, { signal });
    const rows = table("Commands", columns(route), commands.toReversed(), {
      key: ({ id }) => id,
      href: ({ id }) => hrefWith({ command: id }),
    });
    patch(list, card(null, commands.length ? rows : empty("terminal", "Nothing has run yet")));
  };
}
