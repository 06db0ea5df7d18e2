/** Shows the page that the address names. */
import { here } from "../lib/address.js";
import { ApiError } from "../lib/api.js";
import { button } from "../lib/controls.js";
import { messageOf } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { card, empty } from "../lib/parts.js";
import { may, session } from "../lib/session.js";
import { PAGES } from "../pages.js";

const FOCUSABLE = "a[href], button, input, select";

/** @param {HTMLElement} root @param {AbortSignal} signal */
async function fillPage(root, signal) {
  const { route, query } = here();
  const [, first, step, ...rest] = route.split("/");
  const entry = PAGES.find(({ path }) => path === `/${first}${step ? "/{id}" : ""}`);
  if (!entry || rest.length) throw new ApiError(404, "The console has no such page.");
  const id = decodeURIComponent(step ?? "");
  document.title = [id, entry.title, "mayfly"].filter(Boolean).join(" · ");
  if (!may(entry.scope ?? "read")) {
    throw new ApiError(
      403,
      `This page takes a key with the scope ${entry.scope}, and yours has ${session.scope}.`,
    );
  }
  const module = await import(`../pages/${entry.module}.js`);
  await module.default({ root, id, query, signal });
}

/** @param {unknown} error */
function failure(error) {
  if (!(error instanceof ApiError)) console.error(error);
  const status = error instanceof ApiError ? error.status : 0;
  const text = h("p", { role: "alert" }, messageOf(error));
  if (status === 404) return empty("search", "Not found", text);
  if (status === 403) return empty("secrets", "Not allowed", text);
  const again = button("Try again", () => location.reload(), { icon: "retry" });
  return empty("warning", "This page could not be shown", text, again);
}

/** @param {HTMLElement} main */
const controlsOf = (main) => /** @type {HTMLElement[]} */ ([...main.querySelectorAll(FOCUSABLE)]);

/** @param {HTMLElement} main */
export function startRouter(main) {
  let leaving = new AbortController();
  /** @type {string | undefined} */
  let shownRoute;
  let focusPlace = -1;

  async function show() {
    leaving.abort();
    leaving = new AbortController();
    const { signal } = leaving;
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    const isSamePage = shownRoute === here().route;
    const root = h("div", { class: "page" });
    if (!main.inert)
      focusPlace = controlsOf(main).findIndex((each) => each === document.activeElement);
    // When only the query changes, the old page stays until the new one is whole. Its buttons would
    // act on the old filter.
    main.inert = isSamePage;
    if (!isSamePage) {
      main.replaceChildren(root);
      if (shownRoute) main.focus({ preventScroll: true });
      scrollTo(0, 0);
    }
    shownRoute = here().route;
    main.ariaBusy = "true";
    await fillPage(root, signal).catch((error) => {
      if (!signal.aborted) root.replaceChildren(card(null, failure(error)));
    });
    if (signal.aborted) return;
    if (isSamePage) {
      main.inert = false;
      main.replaceChildren(root);
      (controlsOf(main)[focusPlace] ?? main).focus({ preventScroll: true });
    }
    main.ariaBusy = "false";
  }

  addEventListener("hashchange", show);
  show();
}
