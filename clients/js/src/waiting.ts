/** Waiting for any number of things to end, on a bounded number of connections. */

import { MayflyError } from "./errors.js";
import { jitter, sleep } from "./pacing.js";
import type { CallOptions, Request } from "./exchange.js";
import type { Session } from "./session.js";
import type { JobState } from "./types.js";

const MOST_HELD = 128;
const HOLD_MS = 30_000; // less than proxies commonly allow
const FIRST_LOOK_MS = 100;
const LOOKS_PER_S = 250;

export interface WaitOptions extends CallOptions {
  /** After this long the wait throws, and the work goes on. */
  timeoutMs?: number;
}

export function isFinal({ state }: { state: JobState }): boolean {
  return state !== "queued" && state !== "running";
}

/** The server holds the answers of the first waits. The others look, ever less often. */
export class Waits {
  readonly #session: Session;
  #held = 0;
  #crowd = 0;

  constructor(session: Session) {
    this.#session = session;
  }

  /** `first` is a request that answers as `look` does. */
  async wait<T extends { state: JobState }>(
    look: Request,
    timeoutMs = Infinity,
    first = look,
  ): Promise<T> {
    const deadline = performance.now() + timeoutMs;
    for (let request = first, pauseMs = FIRST_LOOK_MS; ; request = look) {
      const isHeld = this.#held < MOST_HELD;
      const holdMs = isHeld ? Math.max(Math.min(HOLD_MS, deadline - performance.now()), 0) : 0;
      this.#held += Number(isHeld);
      const answer = await this.#session
        .call<T>({ ...request, holdMs, deadline })
        .finally(() => (this.#held -= Number(isHeld)));
      const leftMs = deadline - performance.now();
      if (isFinal(answer)) {
        return answer;
      }
      if (leftMs <= 0) {
        const message = `still ${answer.state} after ${timeoutMs} ms`;
        throw new MayflyError("timeout", message, { id: look.id });
      }
      if (!isHeld) {
        this.#crowd++;
        await sleep(Math.min(jitter(pauseMs), leftMs), look.signal).finally(() => this.#crowd--);
        pauseMs = Math.min(2 * pauseMs, 1000 * Math.max(1, this.#crowd / LOOKS_PER_S));
      }
    }
  }
}
