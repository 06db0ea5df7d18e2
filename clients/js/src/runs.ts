/** What jobs, pipelines and batches have in common. */

import { randomBytes } from "node:crypto";

import { MayflyError } from "./errors.js";
import type { CallOptions, Query, Request } from "./exchange.js";
import { headersOf, route, type Session } from "./session.js";
import type { JobState } from "./types.js";
import type { WaitOptions, Waits } from "./waiting.js";

/** Headers as fetch or as node:http gives them. */
export type HeaderSource =
  { get(name: string): string | null } | Record<string, string | string[] | undefined>;

export interface SubmitOptions extends CallOptions {
  /** Its `traceparent` and `tracestate` are passed on, and nothing else. */
  trace?: HeaderSource;
}

export interface ListOptions extends CallOptions {
  state?: JobState;
  labels?: Record<string, string>;
}

export const PAGE = 1000;

const ID_DIGITS = "0123456789abcdefghjkmnpqrstvwxyz";

/** As the server makes them: the time in ms and 80 random bits, so they sort by age. */
export function newId(): string {
  const time = [...Date.now().toString(32).padStart(10, "0")].map((digit) => parseInt(digit, 32));
  return [...time, ...randomBytes(16)].map((value) => ID_DIGITS.charAt(value % 32)).join("");
}

export function headerIn(source: HeaderSource, name: string): string | undefined {
  const value =
    typeof source.get === "function"
      ? source.get(name)
      : Object.entries(source).find(([key]) => key.toLowerCase() === name)?.[1];
  return value?.toString();
}

export function traceHeaders({ trace = {} }: SubmitOptions): Record<string, string> {
  const names = ["traceparent", "tracestate"];
  return headersOf(Object.fromEntries(names.map((name) => [name, headerIn(trace, name)])));
}

export abstract class Collection<Status> {
  protected abstract readonly name: string;

  constructor(protected readonly session: Session) {}

  /** `id` is the first of the steps below the collection. */
  protected request(method: string, steps: string[], { signal }: CallOptions): Request {
    return { method, path: route(this.name, ...steps), id: steps[0], signal };
  }

  protected async *entries<T>(
    path: string,
    filter: Query,
    { state, labels = {}, signal }: ListOptions,
  ): AsyncGenerator<T, void> {
    const label = Object.entries(labels).map(([key, value]) => `${key}=${value}`);
    const request = { method: "GET", path, query: { state, label, ...filter }, signal };
    for await (const page of this.session.pages<T>(request)) {
      yield* page[path] ?? [];
    }
  }

  /** How it stands now. */
  async get(id: string, options: CallOptions = {}): Promise<Status> {
    return this.session.call(this.request("GET", [id], options));
  }
}

/** Of things that end. */
export abstract class Finite<Status extends { state: JobState }> extends Collection<Status> {
  constructor(
    session: Session,
    protected readonly waits: Waits,
  ) {
    super(session);
  }

  /** How it ended. */
  async wait(id: string, options: WaitOptions = {}): Promise<Status> {
    return this.waits.wait(this.request("GET", [id], options), options.timeoutMs);
  }
}

/** Of jobs, or of pipelines. */
export abstract class Runs<
  Document extends { id?: string | null },
  Status extends { state: JobState; finished_at: string | null },
> extends Finite<Status> {
  #submission(document: Document, options: SubmitOptions): Request & { id: string } {
    const id = document.id || newId();
    const body = JSON.stringify({ ...document, id });
    return { ...this.request("POST", [], options), id, headers: traceHeaders(options), body };
  }

  /** Returns once it is safely queued. */
  async submit(document: Document, options: SubmitOptions = {}): Promise<Status> {
    return this.session.call(this.#submission(document, options));
  }

  /** Submits and waits. A failure is returned, not thrown: look at `state`. */
  async run(document: Document, options: SubmitOptions & WaitOptions = {}): Promise<Status> {
    const first = this.#submission(document, options);
    return this.waits.wait(this.request("GET", [first.id], options), options.timeoutMs, first);
  }

  /** Asks it to stop, without waiting until it has. */
  async cancel(id: string, options: CallOptions = {}): Promise<Status> {
    return this.session.call(this.request("POST", [id, "cancel"], options));
  }

  /** Runs it once more, if it failed or was cancelled. */
  async retry(id: string, options: CallOptions = {}): Promise<Status> {
    const { state, finished_at } = await this.get(id, options);
    if (!finished_at) {
      throw new MayflyError("conflict", `it cannot be retried: it is ${state}`, { id });
    }
    const request = this.request("POST", [id, "retry"], options);
    return this.session.call({ ...request, query: { finished_by: finished_at } });
  }
}
