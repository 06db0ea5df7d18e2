/** Requests: their errors, and how they are repeated. */

import { MayflyError } from "./errors.js";
import { Gate, jitter, onAbort, sleep } from "./pacing.js";

const MOST_CALLS = 32;
const MOST_TRANSFERS = 16;
const GRACE_MS = 5000; // for the answer to a request that is under way at its deadline
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 5000;
const STEADY_MS = 5000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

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

export interface CallOptions {
  signal?: AbortSignal;
}

export type Query = Record<string, string | number | boolean | string[] | undefined>;

/** One that is safe to send any number of times. */
export interface Request extends CallOptions {
  method: string;
  path: string;
  /** For its errors. */
  id?: string;
  query?: Query;
  headers?: Record<string, string>;
  body?: string;
  /** In place of `body`. */
  chunks?: () => AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
  holdMs?: number;
  deadline?: number;
  failsAtQuota?: boolean;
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

function targetOf({ path, query, holdMs }: Request): string {
  const search = new URLSearchParams(holdMs ? { wait: `${Math.ceil(holdMs)}ms` } : {});
  for (const [name, values] of Object.entries(query ?? {})) {
    for (const value of [values ?? []].flat()) {
      search.append(name, String(value));
    }
  }
  return `/v1/${path}?${search}`.replace(/\?$/, "");
}

/** A try that the server or the network has failed. */
class Failure {
  constructor(
    readonly error: MayflyError,
    readonly mayPass: boolean,
    readonly afterMs = 0,
  ) {}
}

function parse(text: string) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function refusal(request: Request, { status, headers }: Response, text: string): Failure {
  const sent = parse(text)?.error;
  const foreign = {
    code: status >= 500 ? "unavailable" : "bad_answer",
    message: `the answer, with status ${status}, is not mayfly's; check the URL`,
  };
  const { code, message, field } = sent?.code && sent.message ? sent : foreign;
  return new Failure(
    new MayflyError(code, message, { field: field ?? undefined, status, id: request.id }),
    status >= 500 || (status === 429 && !request.failsAtQuota),
    1000 * Math.max(Number(headers.get("Retry-After")) || 0, 0),
  );
}

/** One try. It is given up when the caller aborts, or the server is silent for too long. */
class Exchange {
  readonly #request: Request;
  readonly #silenceMs: number;
  readonly #controller = new AbortController();
  readonly #forget: () => void;
  #timer?: NodeJS.Timeout;
  #bodyError?: unknown;

  constructor(request: Request, readTimeoutMs: number) {
    const leftMs = Math.max((request.deadline ?? Infinity) - performance.now(), 0) + GRACE_MS;
    this.#request = request;
    this.#silenceMs = Math.min((request.holdMs ?? 0) + readTimeoutMs, leftMs, LONGEST_TIMER_MS);
    this.#forget = onAbort(request.signal, () => this.#controller.abort());
  }

  async open(url: string, headers: Record<string, string>): Promise<Response> {
    const { method, body, chunks } = this.#request;
    const response = await this.await(
      fetch(url + targetOf(this.#request), {
        method,
        headers: { ...headers, ...this.#request.headers },
        body: chunks ? this.#send(chunks()) : body,
        duplex: "half",
        // The key goes nowhere else. And otherwise fetch keeps a copy of all that it sends.
        redirect: "error",
        window: null,
        signal: this.#controller.signal,
      }),
    );
    if (!response.ok) {
      throw refusal(this.#request, response, await this.await(response.text()));
    }
    return response;
  }

  async *#send(chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>) {
    try {
      for await (const chunk of chunks) {
        this.#timer?.refresh();
        yield chunk;
      }
    } catch (error) {
      throw (this.#bodyError = error);
    }
  }

  async await<T>(step: Promise<T>): Promise<T> {
    this.#timer = setTimeout(() => this.#controller.abort(new Error("timed out")), this.#silenceMs);
    try {
      return await step;
    } catch (error) {
      this.#request.signal?.throwIfAborted();
      throw this.#bodyError ?? this.#explain(error as Error);
    } finally {
      clearTimeout(this.#timer);
    }
  }

  #explain(error: Error): Failure {
    const cause: NodeJS.ErrnoException = error.cause instanceof Error ? error.cause : error;
    const { method, id } = this.#request;
    const message = `${method} ${targetOf(this.#request)}: ${cause.message || cause.code}`;
    const code = /redirect/.test(cause.message) ? "bad_answer" : "unreachable";
    const isLasting = /redirect|bad port|certificate|wrong version number/.test(cause.message);
    return new Failure(new MayflyError(code, message, { id, cause }), !isLasting);
  }

  /** Unless the answer `isRead`, this closes the connection. */
  end(isRead: boolean): void {
    this.#forget();
    if (!isRead) {
      this.#controller.abort();
    }
  }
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
    let answer: T | undefined;
    try {
      const response = await exchange.open(this.#url, this.#headers);
      if (!(answer = parse(await exchange.await(response.text())))) {
        throw refusal(request, response, "");
      }
      return answer;
    } finally {
      exchange.end(answer !== undefined);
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
        const reader = (await exchange.open(this.#url, this.#headers)).body!.getReader();
        opened = performance.now();
        for (let piece; !(piece = await exchange.await(reader.read())).done;) {
          outage = new Outage(this.#retryForMs);
          offset += piece.value.length;
          yield piece.value;
        }
        return;
      } catch (error) {
        failure = error;
      } finally {
        exchange.end(false);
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
