/** The project's keys. */
import { api, path } from "../lib/api.js";
import { button, field, select } from "../lib/controls.js";
import { dialog } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { deleteButton, showEntries } from "../lib/entries.js";
import { badge, code, empty, heading, notice, time } from "../lib/parts.js";

/** @type {[string, string][]} */
const SCOPES = [
  ["read", "read: see jobs, logs and outputs"],
  ["submit", "submit: also run jobs and sandboxes"],
  ["admin", "admin: also manage keys, secrets and templates"],
];

function keyFields() {
  const names = h("input", { name: "names", placeholder: "DEPLOY_KEY API_TOKEN" });
  const which = field("Secrets' names", names, "With none, it may use no secret.");
  const onchange = () => (which.hidden = access.value === "all");
  const choices = /** @type {[string, string][]} */ ([
    ["all", "All of the project's"],
    ["some", "Only those that I name"],
  ]);
  const access = select({ name: "access", onchange }, choices);
  onchange();
  return [
    field("Name", h("input", { name: "name", required: true, autocomplete: "off" })),
    field("Scope", select({ name: "scope" }, SCOPES, "submit")),
    field("Secrets that it may use", access),
    which,
  ];
}

async function create() {
  let key = "";
  async function run(/** @type {Record<string, string>} */ { name, scope, access, names }) {
    const secrets = access === "all" ? undefined : (names.match(/[^\s,]+/g) ?? []);
    ({ key } = await api.post("/v1/keys", { json: { name, scope, secrets } }));
  }
  await dialog({ title: "New key", body: keyFields(), submit: "Create", run });
  if (!key) return;
  const warning = notice("wait", "Copy it now. It is not stored, and cannot be shown again.");
  await dialog({ title: "Your new key", body: [warning, code(key)] });
}

/** @param {any} key */
function secretsOf({ secrets }) {
  return secrets?.length ? h("code", null, secrets.join(", ")) : secrets ? "None" : "All";
}

/** @type {import("../lib/table.js").Column<any>[]} */
const COLUMNS = [
  { title: "Name", class: "name", cell: ({ name }) => h("strong", null, name) },
  { title: "Scope", cell: ({ scope }) => badge(scope, scope === "admin" ? "wait" : "idle") },
  { title: "Secrets", class: "grow optional", cell: secretsOf },
  { title: "Created", class: "optional", cell: (key) => time(key.created_at) },
  {
    title: "",
    class: "actions",
    cell: ({ name }) =>
      deleteButton("Revoke", name, path`/v1/keys/${name}`, "stops working at once, and for good."),
  },
];

/** @param {import("../lib/address.js").Page} page */
export default async function keysPage(page) {
  const actions = button("New key", create, { icon: "plus", look: "primary" });
  const about = "Each opens this project alone, within its scope.";
  page.root.append(heading("Keys", { about, actions }));
  const advice = "Give each backend or person a key of its own, so that it can be revoked alone.";
  await showEntries(page, "keys", COLUMNS, () =>
    empty("keys", "No keys yet", h("p", null, advice)),
  );
}
