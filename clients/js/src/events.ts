/** The project's server-sent events. */

import { sleep } from "./pacing.js";
import type { Session } from "./session.js";

/** One of the type `gap` has only its `id`, its `type` and a `message`. */
export interface Event {
  /** To resume after, or to tell a webhook's repeats by. */
  id: string;
  type: string;
  timestamp: string;
  project: string;
  data: { id: string; [field: string]: unknown };
}

export async function* listen(
  session: Session,
  after?: string,
  signal?: AbortSignal,
): AsyncGenerator<Event, void> {
  let [rest, decoder] = ["", new TextDecoder()];
  const resume = () => {
    [rest, decoder] = ["", new TextDecoder()];
    return { method: "GET", path: "events", query: { after }, signal };
  };
  // A dispatcher that stops ends its streams in good order.
  for (; ; await sleep(1000, signal)) {
    for await (const chunk of session.stream(resume, { mayBeQuiet: true })) {
      const blocks = (rest + decoder.decode(chunk, { stream: true })).split("\n\n");
      rest = blocks.pop() ?? "";
      for (const block of blocks) {
        const data = /(?:^|\n)data: ([^\n]*)/.exec(block)?.[1];
        after = /(?:^|\n)id: ([^\n]*)/.exec(block)?.[1] ?? after;
        if (data) {
          yield { ...JSON.parse(data), id: after };
        }
      }
    }
  }
}
