/** The project's secrets. The API never gives a value back. */
import { api, path } from "../lib/api.js";
import { button, field } from "../lib/controls.js";
import { dialog, toast } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { deleteButton, showEntries } from "../lib/entries.js";
import { code, empty, heading, time } from "../lib/parts.js";

/** A new one is a POST, which replaces nothing. @param {string} [name] of one to replace */
function set(name) {
  // A browser's spelling checker may send the text elsewhere.
  const props = { class: "mono", required: true, autocomplete: "off", spellcheck: "false" };
  const body = [
    !name && field("Name", h("input", { ...props, name: "name", placeholder: "API_TOKEN" })),
    field("Value", h("textarea", { ...props, name: "value", rows: 4 }), "It cannot be read back."),
  ];
  async function run(/** @type {Record<string, string>} */ json) {
    await (name ? api.put(path`/v1/secrets/${name}`, { json }) : api.post("/v1/secrets", { json }));
    toast(`Saved ${name ?? json.name}`);
  }
  return dialog({ title: name ? `Replace ${name}` : "New secret", body, submit: "Save", run });
}

/** @param {any} secret */
const actionsOf = ({ name }) => [
  button("Replace", () => set(name), { look: "quiet small" }),
  deleteButton(
    "Delete",
    name,
    path`/v1/secrets/${name}`,
    "is gone for good. Jobs that name it fail.",
  ),
];

/** @type {import("../lib/table.js").Column<any>[]} */
const COLUMNS = [
  { title: "Name", class: "mono grow", cell: ({ name }) => h("strong", null, name) },
  { title: "Updated", class: "optional", cell: (secret) => time(secret.updated_at) },
  { title: "", class: "actions", cell: actionsOf },
];

function nothing() {
  const about = h("p", null, "A job or a sandbox names the secrets that it needs.");
  return empty("secrets", "No secrets yet", about, code("mayfly run --secret API_TOKEN -- deploy"));
}

/** @param {import("../lib/address.js").Page} page */
export default async function secretsPage(page) {
  const actions = button("New secret", () => set(), { icon: "plus", look: "primary" });
  const about = "Stored encrypted, and given only to the jobs and sandboxes that name them.";
  page.root.append(heading("Secrets", { about, actions }));
  await showEntries(page, "secrets", COLUMNS, nothing);
}
