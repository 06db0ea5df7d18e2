/** One try of a request, and the ways in which it fails. */

import { MayflyError } from "./errors.js";
import { onAbort } from "./pacing.js";

const GRACE_MS = 10_000; // for the answer to a request that is under way at its deadline
const LONGEST_TIMER_MS = 2 ** 31 - 1;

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
export class Failure {
  constructor(
    readonly error: MayflyError,
    readonly mayPass: boolean,
    readonly afterMs = 0,
  ) {}
}

interface Refusal {
  error?: { code: string; message: string; field?: string | null };
}

export function refusal(
  request: Request,
  { status, headers }: Response,
  answer?: Refusal,
): Failure {
  const sent = answer?.error;
  const foreign = {
    code: status >= 500 ? "unavailable" : "bad_answer",
    message: `the answer, with status ${status}, is not mayfly's; check the URL`,
    field: null,
  };
  const { code, message, field } = sent?.code && sent.message ? sent : foreign;
  return new Failure(
    new MayflyError(code, message, { field: field ?? undefined, status, id: request.id }),
    status >= 500 || (status === 429 && !request.failsAtQuota),
    1000 * Math.max(Number(headers.get("Retry-After")) || 0, 0),
  );
}

/** It is given up when the caller aborts, or the server is silent for too long. */
export class Exchange {
  readonly #request: Request;
  readonly #silenceMs: number;
  readonly #controller = new AbortController();
  readonly #forget: () => void;
  #timer?: NodeJS.Timeout;
  #reader?: ReadableStreamDefaultReader<Uint8Array>;
  #bodyError?: unknown;

  constructor(request: Request, readTimeoutMs: number) {
    const leftMs = Math.max((request.deadline ?? Infinity) - performance.now(), 0) + GRACE_MS;
    this.#request = request;
    this.#silenceMs = Math.min((request.holdMs ?? 0) + readTimeoutMs, leftMs, LONGEST_TIMER_MS);
    this.#forget = onAbort(request.signal, () => this.#stop());
  }

  async open(url: string, headers: Record<string, string>): Promise<Response> {
    const { method, body, chunks } = this.#request;
    const response = await this.#await(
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
    this.#reader = response.body?.getReader();
    if (!response.ok) {
      throw refusal(this.#request, response, await this.json());
    }
    return response;
  }

  /** The answer's next piece, if it has more. */
  async read(): Promise<Uint8Array | undefined> {
    const piece = this.#reader && (await this.#await(this.#reader.read()));
    this.#reader = piece?.value && this.#reader;
    return piece?.value;
  }

  /** The whole answer, if it is JSON. */
  async json() {
    const pieces = [];
    for (let piece; (piece = await this.read());) {
      pieces.push(piece);
    }
    try {
      return JSON.parse(Buffer.concat(pieces).toString());
    } catch {
      return undefined;
    }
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

  async #await<T>(step: Promise<T>): Promise<T> {
    this.#timer = setTimeout(() => this.#stop(new Error("timed out")), this.#silenceMs);
    try {
      const value = await step;
      this.#controller.signal.throwIfAborted();
      return value;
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

  #stop(reason?: Error): void {
    this.#controller.abort(reason);
    // Once the garbage has been collected, Node's fetch no longer passes that on to the body.
    this.#reader?.cancel().catch(() => {});
  }

  end(): void {
    this.#forget();
    if (this.#reader) {
      this.#stop();
    }
  }
}
