/** Jobs, with their logs and outputs, and pipelines. */

import { createHash } from "node:crypto";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";

import { MayflyError } from "./errors.js";
import { checkOutput, Folder, unpack } from "./files.js";
import { type ListOptions, PAGE, Runs } from "./runs.js";
import type { CallOptions } from "./exchange.js";
import type * as types from "./types.js";
import { isFinal } from "./waiting.js";

export interface LogOptions extends CallOptions {
  /** Goes on as the job writes, and through its later attempts. */
  follow?: boolean;
  stream?: "stdout" | "stderr";
  lane?: string;
  attempt?: number;
}

interface OutputOptions extends CallOptions {
  /** One output. Without it, all are meant. */
  path?: string;
}

export class Pipelines extends Runs<types.Pipeline, types.PipelineResult> {
  protected readonly name = "pipelines";

  /** All that match, newest first, fetched a page at a time. */
  list(options: ListOptions = {}): AsyncGenerator<types.PipelineSummary, void> {
    return this.entries(this.name, { limit: PAGE }, options);
  }
}

export class Jobs extends Runs<types.Job, types.JobResult> {
  protected readonly name = "jobs";

  /** All that match, newest first, fetched a page at a time. */
  list(
    options: ListOptions & { queue?: string; batch?: string } = {},
  ): AsyncGenerator<types.JobSummary, void> {
    const { queue, batch } = options;
    return this.entries(this.name, { queue, batch, limit: PAGE }, options);
  }

  /** Each attempt that has ended, oldest first. */
  async attempts(id: string, options: CallOptions = {}): Promise<types.JobResult[]> {
    const request = this.request("GET", [id, "attempts"], options);
    return (await this.session.call<{ attempts: types.JobResult[] }>(request)).attempts;
  }

  /** A log as pieces of text. */
  async *logs(id: string, options: LogOptions = {}): AsyncGenerator<string, void> {
    const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
    for await (const chunk of this.logBytes(id, options)) {
      yield* [decoder.decode(chunk, { stream: true })].filter(Boolean);
    }
    yield* [decoder.decode()].filter(Boolean);
  }

  /** As `logs`, byte for byte. */
  async *logBytes(id: string, options: LogOptions = {}): AsyncGenerator<Uint8Array, void> {
    const { follow = false, stream, lane } = options;
    const goesOn = follow && !options.attempt;
    let job = await this.get(id, options);
    // Always by number, or a resumed answer could be of another attempt.
    let attempt = options.attempt || job.attempt + Number(follow && job.state === "queued");
    const resume = (offset: number) => ({
      ...this.request("GET", [id, "logs"], options),
      query: { follow, stream, lane, attempt, offset },
    });
    for (; attempt > 0; attempt++) {
      try {
        yield* this.session.stream(resume, { mayBeQuiet: follow });
      } catch (error) {
        // The job may have ended before this attempt could start.
        const { code, field } = error instanceof MayflyError ? error : { code: "", field: "" };
        if (!goesOn || code !== "not_found" || field === "lane") {
          throw error;
        }
      }
      if (!goesOn || (isFinal((job = await this.get(id, options))) && job.attempt <= attempt)) {
        return;
      }
    }
  }

  async #outputs(id: string, { path, signal }: OutputOptions): Promise<types.Output[]> {
    const job = await this.get(id, { signal });
    if (!isFinal(job)) {
      throw new MayflyError("conflict", `it has no outputs yet: it is ${job.state}`, { id });
    }
    const outputs = job.outputs.filter((output) => output.path === (path ?? output.path));
    if (path !== undefined && outputs.length === 0) {
      throw new MayflyError("not_found", `it has no output ${JSON.stringify(path)}`, { id });
    }
    return outputs;
  }

  /** That file, or the archive of all. */
  #fetch(id: string, output: types.Output | undefined, options: CallOptions) {
    const steps = [id, "outputs", ...(output?.path.split("/") ?? [])];
    return this.session.stream((offset) => {
      const headers = offset > 0 ? { Range: `bytes=${offset}-` } : undefined;
      const isWhole = offset >= (output?.size ?? Infinity);
      return isWhole ? undefined : { ...this.request("GET", steps, options), headers };
    });
  }

  /** One output, in memory. */
  async read(id: string, path: string, { signal }: CallOptions = {}): Promise<Buffer> {
    const [output] = await this.#outputs(id, { path, signal });
    const receive = () => buffer(this.#fetch(id, output, { signal }));
    const content = await this.session.transfers.pass(receive, signal);
    checkOutput(id, output!, createHash("sha256").update(content).digest("hex"));
    return content;
  }

  /** Saves all outputs, or the one at `path`, below `folder`. Returns where they are. */
  async download(id: string, folder: string, options: OutputOptions = {}): Promise<string[]> {
    const outputs = await this.#outputs(id, options);
    await mkdir(folder, { recursive: true });
    const target = new Folder(folder, id);
    const only = options.path ? outputs[0] : undefined;
    const chunks = this.#fetch(id, only, options);
    const receive = () => (only ? target.save(only, chunks) : unpack(chunks, outputs, target));
    await this.session.transfers.pass(receive, options.signal).finally(() => chunks.return());
    return outputs.map((output) => join(folder, output.path));
  }

  /** A URL that needs no key, of one output or of a tar archive of all. */
  async link(id: string, options: OutputOptions & { expires?: string } = {}): Promise<types.Link> {
    const body = JSON.stringify({ path: options.path, expires: options.expires });
    return this.session.call({ ...this.request("POST", [id, "links"], options), body });
  }
}
