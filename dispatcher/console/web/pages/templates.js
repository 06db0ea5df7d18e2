/** The project's templates, snapshots among them. */
import { href } from "../lib/address.js";
import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { deleteButton, showEntries } from "../lib/entries.js";
import { bytes } from "../lib/format.js";
import { badge, code, empty, heading, time } from "../lib/parts.js";
import { may } from "../lib/session.js";

/** The fleet's own `base` has no date, and is not the project's to remove. @param {any} template */
const removeButton = ({ name, updated_at }) =>
  may("admin") &&
  updated_at &&
  deleteButton("Remove", name, path`/v1/templates/${name}`, "can no longer be named by new jobs.");

/** @type {import("../lib/table.js").Column<any>[]} */
const COLUMNS = [
  { title: "Name", class: "name", cell: ({ name }) => name },
  {
    title: "Kind",
    class: "optional",
    cell: ({ sandbox }) => (sandbox ? badge("snapshot", "busy") : badge("template")),
  },
  { title: "Id", class: "mono muted grow optional", cell: ({ id }) => id },
  { title: "Layers", class: "number optional", cell: ({ layers }) => layers },
  { title: "Size", class: "number", cell: ({ size }) => bytes(size) },
  { title: "Updated", class: "optional", cell: (template) => time(template.updated_at) },
  { title: "", class: "actions", cell: removeButton },
];

function nothing() {
  const about = h("p", null, "The first worker makes base. Build others from a Dockerfile.");
  return empty("templates", "No templates yet", about, code("mayfly template build tools ."));
}

/** @param {import("../lib/address.js").Page} page */
export default async function templatesPage(page) {
  const about = "The root filesystems that jobs and sandboxes start from.";
  page.root.append(heading("Templates", { about }));
  const hrefOf = (/** @type {any} */ { name }) => href(path`/templates/${name}`);
  await showEntries(page, "templates", COLUMNS, nothing, hrefOf);
}
