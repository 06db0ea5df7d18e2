/** A job's logs. Only the end of one is fetched, however long it is, and earlier parts on demand. */
import { go, hrefWith } from "../../lib/address.js";
import { ApiError, path, request } from "../../lib/api.js";
import { button, download, select, tabs } from "../../lib/controls.js";
import { messageOf } from "../../lib/dialogs.js";
import { h, patch } from "../../lib/dom.js";
import { bytes } from "../../lib/format.js";
import { pause, whenVisible, whileVisible } from "../../lib/live.js";
import { logView } from "../../lib/log-view.js";
import { card, empty } from "../../lib/parts.js";
import { isFinal } from "../../lib/work.js";

/** @import { Query } from "../../lib/api.js" */

const PART_BYTES = 256 << 10;
/** Past this on one connection, a log that is followed skips to its end. */
const BURST_BYTES = 2 << 20;

/** Keeps a view filled with the stretch of one log that ends at `#end`. */
class Reader {
  #end = 0;
  #status = "Nothing yet.";

  /** @param {ReturnType<logView>} view @param {(query: Query, signal: AbortSignal) => Promise<Response>} open @param {AbortSignal} signal */
  constructor(view, open, signal) {
    this.view = view;
    this.open = open;
    this.signal = signal;
  }

  get #start() {
    return this.#end - this.view.size;
  }

  /** @param {string} [trouble] */
  #explain(trouble) {
    const more = button("Load earlier", () => this.#loadEarlier(), {
      look: "small",
      disabled: this.view.isFull,
    });
    const rest = this.view.isFull && " Download the log for those.";
    const earlier = this.#start > 0 && [
      more,
      h("span", null, `${bytes(this.#start)} come before this.`, rest),
    ];
    patch(this.view.top, earlier, trouble ?? (this.#end === 0 && this.#status));
  }

  async #loadEarlier() {
    const start = this.#start;
    const offset = Math.max(start - PART_BYTES, 0);
    const response = await this.open({ offset, length: start - offset }, this.signal);
    const part = new Uint8Array(await response.arrayBuffer());
    if (start === this.#start) this.view.prepend(offset > 0 ? fromLineStart(part) : part);
    this.#explain();
  }

  /** Says whether it came to the attempt's end. @param {AbortSignal} signal */
  async #read(signal) {
    const response = await this.open({ offset: this.#end, tail: PART_BYTES, follow: true }, signal);
    const offset = Number(response.headers.get("Mayfly-Log-Offset"));
    let hasSkipped = offset !== this.#end;
    if (hasSkipped) this.view.clear();
    this.#end = offset;
    this.#explain();
    const chunks = /** @type {ReadableStream<Uint8Array>} */ (response.body).getReader();
    while (this.#end - offset < BURST_BYTES && (this.view.isFollowing || !this.view.isFull)) {
      const { value } = await chunks.read();
      if (!value) return true;
      this.view.append(hasSkipped ? fromLineStart(value) : value);
      this.#end += value.length;
      hasSkipped = false;
      this.#explain();
    }
    await chunks.cancel();
    return false;
  }

  async follow() {
    while (!this.signal.aborted) {
      await whenVisible(this.signal);
      try {
        // Catching up may skip, which must not happen to what is being read.
        if (this.view.isFollowing && (await this.#read(whileVisible(this.signal)))) break;
      } catch (error) {
        if (error instanceof ApiError) this.#explain(messageOf(error));
        if (error instanceof ApiError && error.status >= 400 && error.status < 500) return;
      }
      await pause(this.signal, 500);
    }
    this.#status = "Nothing was written here.";
    this.#explain();
  }
}

/** Leaves out the torn line that a stretch starts with. @param {Uint8Array} part */
const fromLineStart = (part) => part.subarray(part.subarray(0, 4096).indexOf(10) + 1);

/** @param {string} name @param {[string, string][]} options @param {string} chosen */
function chooser(name, options, chosen) {
  const onchange = () => go(hrefWith({ [name.toLowerCase()]: element.value }));
  const element = select({ "aria-label": name, onchange }, options, chosen);
  return options.length > 1 && element;
}

/** What a failed job said on stderr is what its reader wants first. @param {any} job */
const usualStream = (job) =>
  isFinal(job) && job.stderr && (job.state === "failed" || !job.stdout) ? "stderr" : "stdout";

/** @param {import("../job.js").Subject} subject */
export function logsTab({ job, order, query, signal }) {
  if (job.attempt === 0)
    return card(null, empty("clock", isFinal(job) ? "It never started" : "It has not started yet"));
  const stream = query.get("stream") ?? usualStream(job);
  const which = {
    stream,
    lane: query.get("lane") ?? "",
    attempt: query.get("attempt") ?? String(job.attempt),
  };
  /** @type {(more: Query, signal: AbortSignal) => Promise<Response>} */
  const open = (more, signal) =>
    request("GET", path`/v1/jobs/${job.id}/logs`, { query: { ...which, ...more }, signal });
  const view = logView(stream);
  new Reader(view, open, signal).follow();

  const streams = ["stdout", "stderr"].map((name) => ({
    label: name,
    href: hrefWith({ stream: name }),
    isCurrent: name === stream,
  }));
  const lanes = job.lanes ? Object.keys(job.lanes) : order.lanes;
  const attempts = Array.from({ length: Math.min(job.attempt, 200) }, (_, index) =>
    String(job.attempt - index),
  );
  const save = async () =>
    download(await (await open({}, signal)).blob(), `${job.id}.${stream}.log`);
  const bar = h(
    "header",
    null,
    tabs("Stream", streams, "segments"),
    chooser(
      "Lane",
      [["", "All lanes"], ...lanes.map((/** @type {string} */ lane) => [lane, lane])],
      which.lane,
    ),
    chooser(
      "Attempt",
      attempts.map((number) => [number, `Attempt ${number}`]),
      which.attempt,
    ),
    button("Download", save, { icon: "download", look: "quiet push" }),
  );
  return h("section", { class: "card" }, bar, view.element);
}
