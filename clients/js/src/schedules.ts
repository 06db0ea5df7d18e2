/** Schedules. */

import { MayflyError } from "./errors.js";
import { Collection, type SubmitOptions, traceHeaders } from "./runs.js";
import type { CallOptions } from "./exchange.js";
import type {
  PipelineResult,
  JobResult,
  Schedule,
  ScheduleStatus,
  ScheduleSummary,
} from "./types.js";

export class Schedules extends Collection<ScheduleStatus> {
  protected readonly name = "schedules";
  #lastMs = 0;

  /** Makes the schedule, or changes the one of that name. */
  async apply(schedule: Schedule, options: CallOptions = {}): Promise<ScheduleStatus> {
    const request = this.request("PUT", [schedule.name], options);
    return this.session.call({ ...request, body: JSON.stringify(schedule) });
  }

  list({ signal }: CallOptions = {}): AsyncGenerator<ScheduleSummary, void> {
    return this.entries(this.name, {}, { signal });
  }

  async pause(name: string, options: CallOptions = {}): Promise<ScheduleStatus> {
    return this.session.call(this.request("POST", [name, "pause"], options));
  }

  async resume(name: string, options: CallOptions = {}): Promise<ScheduleStatus> {
    return this.session.call(this.request("POST", [name, "resume"], options));
  }

  /** Submits a run, for now or for `at`. The same `at` is the same run. */
  async trigger(
    name: string,
    options: SubmitOptions & { at?: Date } = {},
  ): Promise<JobResult | PipelineResult> {
    // A run's time makes its id, so no two calls get the same.
    this.#lastMs = Math.max(Date.now(), this.#lastMs + 1);
    const query = { at: (options.at ?? new Date(this.#lastMs)).toISOString() };
    const request = this.request("POST", [name, "run"], options);
    return this.session.call({ ...request, query, headers: traceHeaders(options) });
  }

  async delete(name: string, options: CallOptions = {}): Promise<void> {
    // Asked first, since a repeat of the deletion cannot tell a wrong name from its own work.
    await this.get(name, options);
    await this.session.call(this.request("DELETE", [name], options)).catch((error) => {
      if (!(error instanceof MayflyError && error.code === "not_found")) {
        throw error;
      }
    });
  }
}
