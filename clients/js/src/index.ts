/** A client for mayfly: `await new Client().jobs.run({ command: "echo hello" })`. */

import { Batches } from "./batches.js";
import { type Event, listen } from "./events.js";
import { contentOf } from "./files.js";
import { Jobs, Pipelines } from "./jobs.js";
import { Schedules } from "./schedules.js";
import type { CallOptions } from "./exchange.js";
import { type ClientOptions, Session } from "./session.js";
import { Waits } from "./waiting.js";

export { MayflyError } from "./errors.js";
export { verifyWebhook } from "./webhooks.js";
export type { CallOptions, ClientOptions, Event };
export type { LogOptions } from "./jobs.js";
export type { SubmitOptions } from "./runs.js";
export type { WaitOptions } from "./waiting.js";
export type * from "./types.js";

export class Client {
  readonly jobs: Jobs;
  readonly batches: Batches;
  readonly pipelines: Pipelines;
  readonly schedules: Schedules;
  readonly #session: Session;

  /** What is left out comes from MAYFLY_URL and the like. */
  constructor(options: ClientOptions = {}) {
    const session = (this.#session = new Session(options));
    const waits = new Waits(session);
    this.jobs = new Jobs(session, waits);
    this.batches = new Batches(session, waits);
    this.pipelines = new Pipelines(session, waits);
    this.schedules = new Schedules(session);
  }

  /** Stores the file at a path, or the bytes. Returns the name for an input's `blob`. */
  async upload(source: string | URL | Uint8Array, { signal }: CallOptions = {}): Promise<string> {
    const { size, chunks } = await contentOf(source);
    const headers = { "Content-Length": String(size) };
    const request = { method: "PUT", path: "blobs", headers, chunks, signal };
    const send = () => this.#session.call<{ blob: string }>(request);
    return (await this.#session.transfers.pass(send, signal)).blob;
  }

  /** The project's events without end: from when iterating starts, or after that id. */
  events({ after, signal }: CallOptions & { after?: string } = {}): AsyncGenerator<Event, void> {
    return listen(this.#session, after, signal);
  }
}
