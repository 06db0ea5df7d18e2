/** Building and updating elements. A string only ever becomes a text node or an attribute. */

/** @typedef {Node | string | number | false | null | undefined | Children} Child */
/** @typedef {{length: number, [index: number]: Child}} Children a list: JSDoc has no Child[] here */
/** @typedef {Record<string, any> | null} Props */

/** @type {WeakMap<Node, Record<string, unknown>>} */
const handlersOf = new WeakMap();

/** @param {Child} child @returns {Node[]} */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child === false || child === null || child === undefined || child === "") return [];
  return [child instanceof Node ? child : document.createTextNode(String(child))];
}

/**
 * @template {HTMLElement | SVGElement} T
 * @param {T} element @param {Props} props @param {Child} children
 */
function fill(element, props, children) {
  for (const [name, value] of Object.entries(props ?? {})) {
    if (value === null || value === undefined) continue;
    if (typeof value === "function") {
      handlersOf.set(element, { ...handlersOf.get(element), [name]: value });
      Object.assign(element, { [name]: value });
    } else if (name === "style") {
      for (const [property, text] of Object.entries(value))
        element.style.setProperty(property, text);
    } else if (name.startsWith("aria-")) {
      element.setAttribute(name, value);
    } else if (value !== false) {
      element.setAttribute(name, value === true ? "" : value);
    }
  }
  for (const node of nodesOf(children)) element.append(node);
  return element;
}

/**
 * An element. Props are attributes, except handlers (`onclick`) and `style`, which is an object.
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag @param {Props} [props] @param {...Child} children
 */
export function h(tag, props = null, ...children) {
  return fill(document.createElement(tag), props, children);
}

/**
 * @template {keyof SVGElementTagNameMap} K
 * @param {K} tag @param {Props} [props] @param {...Child} children
 */
export function svg(tag, props = null, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), props, children);
}

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);

/** @param {HTMLElement} old @param {HTMLElement} wanted */
function update(old, wanted) {
  for (const name of old.getAttributeNames()) {
    // Whether a <details> is open is for the reader to say.
    if (!wanted.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const name in handlersOf.get(old)) Object.assign(old, { [name]: null });
  handlersOf.set(old, handlersOf.get(wanted) ?? {});
  Object.assign(old, handlersOf.get(old));
  patch(old, [...wanted.childNodes]);
}

/**
 * Makes `parent` look as if it held these children, but keeps the nodes that it has, and with them
 * focus, selection and scrolling. Children are paired by `data-key`, or else in order. So hold on to
 * nothing that you pass here: a handler finds its element in `event.currentTarget`.
 * @param {Element} parent @param {...Child} children
 */
export function patch(parent, ...children) {
  const wanted = nodesOf(children);
  const keyed = new Map([...parent.childNodes].map((node) => [keyOf(node), node]));
  const plain = [...parent.childNodes].filter((node) => keyOf(node) === null).values();
  const nodes = wanted.map((node) => {
    const old = keyOf(node) === null ? plain.next().value : keyed.get(keyOf(node));
    keyed.delete(keyOf(node));
    if (old?.nodeName !== node.nodeName) return node;
    if (old instanceof Element) update(/** @type {any} */ (old), /** @type {any} */ (node));
    else if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
    return old;
  });
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** Loads styles/NAME.css. Await it at the top of the module that needs it. @param {string} name */
export function stylesheet(name) {
  const href = new URL(`../styles/${name}.css`, import.meta.url);
  return new Promise((onload, onerror) => {
    document.head.append(h("link", { rel: "stylesheet", href, onload, onerror }));
  });
}
