/** Batches: any number of jobs, sent in parts. */

import { MayflyError } from "./errors.js";
import { Finite, newId, PAGE, type SubmitOptions, traceHeaders } from "./runs.js";
import type { CallOptions, Query } from "./exchange.js";
import type { Batch, Job, JobSummary } from "./types.js";
import type { WaitOptions } from "./waiting.js";

const PART_JOBS = 1000;
const PART_CHARACTERS = 2 << 20;
const PART_MS = 1000; // so that the jobs of a slow source start

type Jobs = Iterable<Job> | AsyncIterable<Job>;

interface BatchOptions extends SubmitOptions {
  id?: string;
}

/** Jobs as JSON, with the index of the first. */
interface Part {
  start: number;
  jobs: string[];
}

async function* partsOf(id: string, jobs: Jobs): AsyncGenerator<Part, void> {
  let part: Part = { start: 0, jobs: [] };
  let [index, size, due] = [0, 0, performance.now() + PART_MS];
  try {
    for await (const job of jobs) {
      const text = JSON.stringify({ ...job, id: job.id || `${id}-${index}` });
      [index, size] = [index + 1, size + text.length];
      part.jobs.push(text);
      if (part.jobs.length === PART_JOBS || size >= PART_CHARACTERS || performance.now() >= due) {
        yield part;
        [part, size, due] = [{ start: index, jobs: [] }, 0, performance.now() + PART_MS];
      }
    }
  } catch (cause) {
    const field = `jobs[${index}]`;
    throw new MayflyError("invalid", `${field}: ${cause}`, { field, id, cause });
  }
  if (part.jobs.length > 0) {
    yield part;
  }
}

/** From the index in a part to that in the whole. */
function renumber(error: MayflyError, start: number): MayflyError {
  const shift = (text: string) => text.replace(/(?<=^jobs\[)\d+/, (at) => `${start + Number(at)}`);
  const field = error.field && shift(error.field);
  return new MayflyError(error.code, shift(error.message), { ...error, field });
}

export class Batches extends Finite<Batch> {
  protected readonly name = "batches";

  #setIntake(id: string, intake: Batch["intake"], options: CallOptions): Promise<Batch> {
    const body = JSON.stringify({ intake });
    return this.session.call({ ...this.request("PUT", [id], options), body });
  }

  async #send(id: string, { start, jobs }: Part, options: SubmitOptions): Promise<void> {
    const body = `{"id":${JSON.stringify(id)},"jobs":[${jobs.join(",")}]}`;
    const request = { method: "POST", path: "jobs/batch", id, body, signal: options.signal };
    const failsAtQuota = jobs.length > 1;
    try {
      await this.session.call({ ...request, headers: traceHeaders(options), failsAtQuota });
    } catch (error) {
      if (!(error instanceof MayflyError && error.status === 429 && failsAtQuota)) {
        throw error instanceof MayflyError && error.field ? renumber(error, start) : error;
      }
      // A part is taken whole or not at all, and this one may be larger than the quota.
      const half = jobs.length >> 1;
      await this.#send(id, { start, jobs: jobs.slice(0, half) }, options);
      await this.#send(id, { start: start + half, jobs: jobs.slice(half) }, options);
    }
  }

  /**
   * Sends the jobs as they come. One without an id gets BATCH-INDEX.
   * After an error the batch is still open: cancel it, or call again with its `id`.
   */
  async submit(jobs: Jobs, options: BatchOptions = {}): Promise<Batch> {
    const id = options.id || newId();
    await this.#setIntake(id, "open", options);
    for await (const part of partsOf(id, jobs)) {
      if (part.start > 0 && (await this.get(id, options)).intake === "stopped") {
        break;
      }
      await this.#send(id, part, options);
    }
    const batch = await this.#setIntake(id, "closed", options);
    // A cancel may have missed the part that was on its way.
    return batch.intake === "stopped" ? this.cancel(id, options) : batch;
  }

  /** Submits, and then waits. */
  async run(jobs: Jobs, options: BatchOptions & WaitOptions = {}): Promise<Batch> {
    return this.wait((await this.submit(jobs, options)).id, options);
  }

  async #steer(id: string, verb: string, filter: Query, { signal }: CallOptions): Promise<Batch> {
    const query = { batch: id, ...filter };
    const pages = this.session.pages({ method: "POST", path: `jobs/${verb}`, id, query, signal });
    while (!(await pages.next()).done);
    return this.get(id, { signal });
  }

  /** Cancels its jobs, and stops a `submit` that is still adding to it. */
  async cancel(id: string, options: CallOptions = {}): Promise<Batch> {
    await this.#setIntake(id, "stopped", options);
    return this.#steer(id, "cancel", {}, options);
  }

  /** Runs each of its failed jobs once more. */
  async retry(id: string, { signal }: CallOptions = {}): Promise<Batch> {
    const filter = { batch: id, state: "failed", limit: PAGE };
    let latest = "";
    for await (const { finished_at } of this.entries<JobSummary>("jobs", filter, { signal })) {
      latest = finished_at && finished_at > latest ? finished_at : latest;
    }
    return latest
      ? this.#steer(id, "retry", { finished_by: latest }, { signal })
      : this.get(id, { signal });
  }
}
