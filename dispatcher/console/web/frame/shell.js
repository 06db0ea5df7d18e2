/** What is around every page: the menu, the project, and who is signed in. */
import { href, here } from "../lib/address.js";
import { listAll, queryString } from "../lib/api.js";
import { button, select } from "../lib/controls.js";
import { messageOf, toast, toasts } from "../lib/dialogs.js";
import { h, patch } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { may, session } from "../lib/session.js";
import { PAGES } from "../pages.js";
import { showShortcuts } from "./shortcuts.js";
import { brand, signOut } from "./sign-in.js";
import { switchTheme } from "./theme.js";

export const menuPages = () => PAGES.filter((page) => page.icon && may(page.scope ?? "read"));

const section = () => `/${here().route.split("/")[1]}`;

function menuLinks() {
  return menuPages().map((page) => [
    page.group && h("div", { class: "group" }, page.group),
    h(
      "a",
      { href: href(page.path), "aria-current": page.path === section() ? "page" : null },
      page.icon && icon(page.icon),
      page.title,
    ),
  ]);
}

/** The project is before the #, so that every link keeps it, and a change starts afresh. */
function projectChooser() {
  const onchange = () => {
    location.href = `${location.pathname}${queryString({ project: chooser.value })}${href(section())}`;
    // The back button may bring this page back as it is now.
    chooser.value = session.project;
  };
  const chooser = select({ onchange }, [session.project]);
  listAll("/v1/projects", "projects").then(
    (projects) => {
      chooser.replaceChildren(...projects.map(({ name }) => new Option(name)));
      chooser.value = session.project;
    },
    (error) => toast(messageOf(error), "bad"),
  );
  return chooser;
}

function sidebar() {
  const links = h("nav", { "aria-label": "Pages" }, menuLinks());
  const project = may("operator") ? projectChooser() : h("strong", null, session.project);
  const look = "quiet bare";
  const toggle = button("Menu", () => setOpen(toggle.ariaExpanded !== "true"), {
    icon: "menu",
    look,
  });
  const setOpen = (/** @type {boolean} */ isOpen) => (toggle.ariaExpanded = String(isOpen));
  setOpen(false);
  addEventListener("hashchange", () => {
    patch(links, menuLinks());
    setOpen(false);
  });
  return h(
    "aside",
    { class: "sidebar" },
    h("header", null, h("a", { class: "brand", href: href("/") }, brand()), toggle),
    h("label", { class: "project" }, h("span", null, "Project"), project),
    links,
    h(
      "footer",
      null,
      h("span", { class: "muted" }, sentence(`${session.scope} key`)),
      button("Keyboard shortcuts", () => void showShortcuts(), { icon: "help", look }),
      button("Switch between light and dark", switchTheme, { icon: "theme", look }),
      button("Sign out", () => signOut(), { icon: "leave", look }),
    ),
  );
}

/** Returns the element that pages go in. */
export function showShell() {
  const main = h("main", { tabindex: -1 });
  const trouble = h("div", { class: "trouble", role: "alert" });
  addEventListener("trouble", (event) => {
    const { detail } = /** @type {CustomEvent} */ (event);
    patch(
      trouble,
      detail && [icon("warning"), `Out of date, and trying again. ${sentence(detail)}`],
    );
  });
  const skip = button("Skip to the content", () => main.focus(), { look: "skip" });
  document.body.replaceChildren(
    skip,
    sidebar(),
    h("div", { class: "content" }, trouble, main),
    toasts,
  );
  return main;
}
