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

/** Puts in a new page of the same path, with the focus on what stands where it was. */
function swapKeepingFocus(/** @type {HTMLElement} */ main, /** @type {HTMLElement} */ root) {
  const controls = () => /** @type {HTMLElement[]} */ ([...main.querySelectorAll(FOCUSABLE)]);
  const place = controls().findIndex((control) => control === document.activeElement);
  main.firstElementChild?.remove();
  root.classList.remove("coming");
  if (!root.contains(document.activeElement))
    (controls()[place] ?? main).focus({ preventScroll: true });
}

/** @param {HTMLElement} main */
export function startRouter(main) {
  let leaving = new AbortController();
  /** @type {string | undefined} */
  let shownRoute;

  async function show() {
    leaving.abort();
    leaving = new AbortController();
    const { signal } = leaving;
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    // When only the query changes, the old page stays until the new one is whole.
    const isSamePage = shownRoute === here().route;
    const root = h("div", { class: isSamePage ? "page coming" : "page" });
    main.querySelector(".coming")?.remove();
    if (isSamePage) {
      main.append(root);
    } else {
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
    if (isSamePage) swapKeepingFocus(main, root);
    main.ariaBusy = "false";
  }

  addEventListener("hashchange", show);
  show();
}
