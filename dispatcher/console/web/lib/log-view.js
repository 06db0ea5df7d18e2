/** A log that grows. It stays at its end unless the reader scrolls away, and forgets its start. */
import { parse, render } from "./ansi.js";
import { button } from "./controls.js";
import { h, stylesheet } from "./dom.js";

await stylesheet("log");

/** A line that is longer is broken. */
const BLOCK_BYTES = 32 << 10;
const FOLLOWED_BYTES = 1 << 20;
const MOST_BYTES = 8 << 20;

/** Where the first block ends: after a whole line if it can, and never in a character. @param {Uint8Array} bytes */
function blockEnd(bytes) {
  let end = bytes.subarray(0, BLOCK_BYTES).lastIndexOf(10) + 1;
  if (end > 0 || bytes.length <= BLOCK_BYTES) return end;
  end = bytes.subarray(0, BLOCK_BYTES).lastIndexOf(13) + 1 || BLOCK_BYTES;
  while (end > BLOCK_BYTES - 3 && (bytes[end] & 0xc0) === 0x80) end--;
  return end;
}

/** @param {Uint8Array} bytes @param {import("./ansi.js").Style} style */
function draw(bytes, style) {
  const parsed = parse(new TextDecoder().decode(bytes), style);
  const lines = parsed.runs.filter(({ text }) => text === "\n").length;
  const props = { "data-bytes": bytes.length, style: { "--lines": lines } };
  return { block: h("div", props, render(parsed.runs)), style: parsed.style };
}

/** Draws what is complete of `bytes`. @param {Uint8Array} bytes @param {import("./ansi.js").Style} style */
function drawBlocks(bytes, style) {
  const blocks = [];
  for (let end; (end = blockEnd(bytes)) > 0; bytes = bytes.subarray(end)) {
    const drawn = draw(bytes.subarray(0, end), style);
    blocks.push(drawn.block);
    style = drawn.style;
  }
  return { blocks, style, rest: bytes };
}

class LogView {
  /** How many bytes it holds. */
  size = 0;
  #style = {};
  /** @type {Uint8Array} The line that is not yet whole. */
  #rest = new Uint8Array();
  #blocks = h("div", { class: "blocks" });
  #last = h("div");
  #scroller;
  #place = 0;
  #toEnd = button("Go to the end", () => this.#scrollToEnd(), { look: "small" });
  /** For what goes above the first line. */
  top = h("div", { class: "log-top" });

  /** @param {string} label */
  constructor(label) {
    const props = {
      class: "log-text",
      role: "log",
      "aria-label": label,
      "aria-live": "off",
      tabindex: 0,
    };
    this.#scroller = h("div", props, this.top, this.#blocks, this.#last);
    this.element = h("div", { class: "log flush" }, this.#scroller, this.#toEnd);
    this.#toEnd.hidden = true;
    this.#scroller.onscroll = () => this.#notePlace();
    // A block only gets its true height once it has been seen.
    const observer = new ResizeObserver(() => this.isFollowing && this.#scrollToEnd());
    observer.observe(this.#blocks);
    observer.observe(this.#last);
  }

  get isFollowing() {
    return this.#toEnd.hidden;
  }

  /** Whether more would soon push out what the reader is looking at. */
  get isFull() {
    return this.size > MOST_BYTES - FOLLOWED_BYTES;
  }

  #notePlace() {
    const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
    if (scrollHeight - scrollTop - clientHeight < 24) this.#toEnd.hidden = true;
    else if (scrollTop < this.#place) this.#toEnd.hidden = false;
    this.#place = scrollTop;
  }

  #scrollToEnd() {
    this.#toEnd.hidden = true;
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#place = this.#scroller.scrollTop;
  }

  /** @param {Uint8Array | string} more */
  append(more) {
    this.#notePlace();
    const added = typeof more === "string" ? new TextEncoder().encode(more) : more;
    const bytes = new Uint8Array(this.#rest.length + added.length);
    bytes.set(this.#rest);
    bytes.set(added, this.#rest.length);
    const { blocks, style, rest } = drawBlocks(bytes, this.#style);
    [this.#style, this.#rest] = [style, rest];
    for (const block of blocks) this.#addBlock(block);
    this.#last.replaceChildren(...draw(rest, style).block.childNodes);
    this.size += added.length;
    this.#trim(this.isFollowing ? FOLLOWED_BYTES : MOST_BYTES);
    // At once, or the trimming would be taken for the reader scrolling up.
    if (this.isFollowing) this.#scrollToEnd();
  }

  /** @param {number} most */
  #trim(most) {
    for (let first; this.size > most && (first = this.#blocks.querySelector("div"));) {
      this.size -= Number(first.dataset.bytes);
      first.remove();
    }
  }

  /** Lines that come one by one share a block. @param {HTMLElement} block */
  #addBlock(block) {
    const last = /** @type {HTMLElement | null} */ (this.#blocks.lastElementChild);
    const bytes = Number(last?.dataset.bytes) + Number(block.dataset.bytes);
    if (!last || bytes > BLOCK_BYTES) return this.#blocks.append(block);
    const lines = (/** @type {HTMLElement} */ { style }) =>
      Number(style.getPropertyValue("--lines"));
    last.style.setProperty("--lines", String(lines(last) + lines(block)));
    last.dataset.bytes = String(bytes);
    last.append(...block.childNodes);
  }

  /** Adds what comes before the first line, and leaves that line where it is. @param {Uint8Array} bytes */
  prepend(bytes) {
    const { blocks, style, rest } = drawBlocks(bytes, {});
    const fromEnd = this.#scroller.scrollHeight - this.#scroller.scrollTop;
    this.#toEnd.hidden = false;
    this.#blocks.prepend(...blocks, draw(rest, style).block);
    this.#scroller.scrollTop = this.#scroller.scrollHeight - fromEnd;
    this.size += bytes.length;
  }

  clear() {
    [this.size, this.#style, this.#rest] = [0, {}, new Uint8Array()];
    this.#blocks.replaceChildren();
    this.#last.replaceChildren();
    this.#scrollToEnd();
  }
}

/** Put its `element` in the page. @param {string} label */
export const logView = (label) => new LogView(label);
