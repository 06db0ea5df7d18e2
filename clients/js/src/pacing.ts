/** Ways to wait that a signal can end. Each then throws the signal's reason, as fetch does. */

import { setMaxListeners } from "node:events";

/** Returns the function that stops listening. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (signal) {
    signal.throwIfAborted();
    setMaxListeners(0, signal); // thousands of calls may share it
    signal.addEventListener("abort", listener);
  }
  return () => signal?.removeEventListener("abort", listener);
}

/** `start` arranges for `wake` to be called, and returns the function that undoes that. */
function suspend(start: (wake: () => void) => () => void, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const forget = onAbort(signal, () => {
      forget();
      undo();
      reject(signal?.reason);
    });
    const undo = start(() => {
      forget();
      resolve();
    });
  });
}

export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return suspend((wake) => {
    const timer = setTimeout(wake, ms);
    return () => clearTimeout(timer);
  }, signal);
}

export function jitter(ms: number): number {
  return (ms * (1 + Math.random())) / 2;
}

/** Lets so many tasks run at once, and the others in their order. */
export class Gate {
  #room: number;
  readonly #line = new Set<() => void>();

  constructor(width: number) {
    this.#room = width;
  }

  async pass<T>(task: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    if (this.#room > 0) {
      this.#room--;
    } else {
      await suspend((wake) => {
        this.#line.add(wake);
        return () => this.#line.delete(wake);
      }, signal);
    }
    try {
      return await task();
    } finally {
      const [next] = this.#line;
      if (next) {
        this.#line.delete(next);
        next();
      } else {
        this.#room++;
      }
    }
  }
}
