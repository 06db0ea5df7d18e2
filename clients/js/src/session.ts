/** Where requests go, and how they are repeated. */

import { MayflyError } from "./errors.js";
import { Exchange, Failure, refusal, type Request } from "./exchange.js";
import { Gate, jitter, sleep } from "./pacing.js";

const MOST_CALLS = 32;
const MOST_TRANSFERS = 16;
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 5000;
const STEADY_MS = 5000;

export interface ClientOptions {
  url?: string;
  apiKey?: string;
  /** For the operator's key. */
  project?: string;
  /** How long after a failure to keep trying. A minute by default. */
  retryForMs?: number;
  /** How long a connection may be silent before it counts as broken. A minute by default. */
  readTimeoutMs?: number;
}

export function route(...steps: string[]): string {
  // No escape keeps these from being folded into another route.
  const odd = steps.filter((step) => !step || step === "." || step === "..");
  if (odd.length > 0) {
    throw new MayflyError("invalid", `"${odd[0]}" cannot be an id, or a step of a path`);
  }
  return steps.map(encodeURIComponent).join("/");
}

/** Checked here, since the error of fetch would show the value. */
export function headersOf(values: Record<string, string | undefined>): Record<string, string> {
  const headers: Record<string, string> = {};
  for (const [name, value] of Object.entries(values)) {
    if (value && !/^[ -~\t]+$/.test((headers[name] = value.trim()))) {
      throw new MayflyError("invalid", `the header ${name} must be printable ASCII`);
    }
  }
  return headers;
}

/** A run of failed tries. */
class Outage {
  #deadline = Infinity;
  #pauseMs = FIRST_PAUSE_MS;

  constructor(readonly retryForMs: number) {}

  /** Returns when it is time for the next try, or else throws. */
  async endure(request: Request, failure: unknown): Promise<void> {
    if (!(failure instanceof Failure)) {
      throw failure;
    }
    const now = performance.now();
    const pauseMs = jitter(this.#pauseMs) + failure.afterMs;
    this.#deadline = Math.min(this.#deadline, now + this.retryForMs, request.deadline ?? Infinity);
    if (!failure.mayPass || now + pauseMs > this.#deadline) {
      throw failure.error;
    }
    this.#pauseMs = Math.min(2 * this.#pauseMs, LONGEST_PAUSE_MS);
    await sleep(pauseMs, request.signal);
  }
}

export class Session {
  readonly transfers = new Gate(MOST_TRANSFERS);
  readonly #calls = new Gate(MOST_CALLS);
  readonly #url: string;
  readonly #headers: Record<string, string>;
  readonly #retryForMs: number;
  readonly #readTimeoutMs: number;

  constructor(options: ClientOptions) {
    const url = options.url || process.env.MAYFLY_URL || "";
    const key = options.apiKey || process.env.MAYFLY_API_KEY;
    if (!/^https?:\/\/[^\s/@?#]+(\/[^\s?#]*)?$/.test(url) || !URL.canParse(url)) {
      const message = "set MAYFLY_URL, or pass url: http:// or https://, with no password or query";
      throw new MayflyError("invalid", message);
    }
    if (!key) {
      throw new MayflyError("invalid", "set MAYFLY_API_KEY, or pass apiKey");
    }
    this.#url = url.replace(/\/+$/, "");
    this.#headers = headersOf({
      Authorization: `Bearer ${key}`,
      "Mayfly-Project": options.project || process.env.MAYFLY_PROJECT,
    });
    this.#retryForMs = options.retryForMs ?? 60_000;
    this.#readTimeoutMs = options.readTimeoutMs ?? 60_000;
  }

  async #try<T>(request: Request): Promise<T> {
    const exchange = new Exchange(request, this.#readTimeoutMs);
    try {
      const response = await exchange.open(this.#url, this.#headers);
      const answer = await exchange.json();
      if (!answer) {
        throw refusal(request, response);
      }
      return answer;
    } finally {
      exchange.end();
    }
  }

  /** The JSON of the answer. Requests that take long are bounded by their callers. */
  async call<T>(request: Request): Promise<T> {
    const outage = new Outage(this.#retryForMs);
    const send = () => this.#try<T>(request);
    const isLong = request.holdMs || request.chunks;
    for (;;) {
      try {
        return await (isLong ? send() : this.#calls.pass(send, request.signal));
      } catch (failure) {
        await outage.endure(request, failure);
      }
    }
  }

  async *pages<T>(request: Request): AsyncGenerator<Record<string, T[]>, void> {
    let cursor: string | undefined;
    do {
      const query = { ...request.query, cursor };
      const page: Record<string, T[]> & { cursor: string | null } = await this.call({
        ...request,
        query,
      });
      yield page;
      cursor = page.cursor ?? undefined;
    } while (cursor !== undefined);
  }

  /** `resume` is told how many bytes have come, and asks for the rest if there is any. */
  async *stream(
    resume: (offset: number) => Request | undefined,
    { mayBeQuiet = false } = {},
  ): AsyncGenerator<Uint8Array, void> {
    let outage = new Outage(this.#retryForMs);
    for (let offset = 0, request; (request = resume(offset));) {
      const exchange = new Exchange(request, this.#readTimeoutMs);
      let opened = Infinity;
      let failure: unknown;
      try {
        await exchange.open(this.#url, this.#headers);
        opened = performance.now();
        for (let piece; (piece = await exchange.read());) {
          outage = new Outage(this.#retryForMs);
          offset += piece.length;
          yield piece;
        }
        return;
      } catch (error) {
        failure = error;
      } finally {
        exchange.end();
      }
      // A timer may fire a little early.
      const steadyMs = Math.min(STEADY_MS, this.#readTimeoutMs / 2);
      if (mayBeQuiet && performance.now() - opened >= steadyMs) {
        outage = new Outage(this.#retryForMs);
      }
      await outage.endure(request, failure);
    }
  }
}
