/** Documents and answers. `make schemas` writes this file, from the API's description. */

export interface Lane {
  /** A list is executed as it is; text goes to /bin/sh -c. */
  command: string | ReadonlyArray<string>;
  /** Variables of this lane alone, over the job's. */
  env?: Record<string, string> | null;
  /** Secrets to set as variables of this lane alone. */
  secrets?: ReadonlyArray<string> | null;
  /** What its command reads. */
  stdin?: string | null;
}

export interface Stdin {
  /** A blob that was uploaded earlier. */
  blob: string;
}

export interface Input {
  /** The file's contents. */
  text?: string | null;
  /** A blob that was uploaded earlier. */
  blob?: string | null;
  /** A finished job, for its outputs. */
  job?: string | null;
  /** One output of that job. Without it, the input is a folder of them all. */
  path?: string | null;
  /** An https or http URL, or s3://BUCKET/KEY; with a slash at its end, a whole folder. */
  url?: string | null;
  /** One of the project's secrets. */
  secret?: string | null;
  /** Unpack this tar archive into a folder. */
  unpack?: boolean | null;
  /** Let the file be run. */
  executable?: boolean | null;
  /** Link to a read-only copy that the worker keeps, outside limits.disk. */
  mount?: boolean | null;
}

export interface Limits {
  /** Cores' worth of processor time. Default: 1. */
  cpu?: string | number | null;
  /** Most memory in use at once. Default: "512MiB". */
  memory?: string | number | null;
  /** Room for inputs, outputs and all else that the job writes. Default: "1GiB". */
  disk?: string | number | null;
  /** Most processes and threads at once. Default: 256. */
  processes?: number | null;
  /** Wall time until the command is killed. Transfers do not count. Default: "10m". */
  timeout?: string | number | null;
  /** How much of each of stdout and stderr is kept. Default: "64MiB". */
  logs?: string | number | null;
}

export interface NetworkObject {
  /** Host names and ranges, each with a port or without. */
  allow: ReadonlyArray<string>;
}

export type Network = "none" | "internet" | NetworkObject;

export interface Retry {
  /** How often it is tried in all. Default: 3. */
  attempts?: number | null;
  /** The first pause, at most. Each is twice the last. Default: "2s". */
  backoff?: string | number | null;
  /** Where the doubling stops. By default 5m, or the first pause if that is longer. */
  max_backoff?: string | number | null;
  /** Reasons and exit codes. By default, every failure. */
  when?: ReadonlyArray<"exit" | "signal" | "timeout" | "out_of_memory" | "disk_full" | "too_many_processes" | "start_failed" | "input_failed" | "output_failed" | number> | "exit" | "signal" | "timeout" | "out_of_memory" | "disk_full" | "too_many_processes" | "start_failed" | "input_failed" | "output_failed" | number | null;
}

export interface Concurrency {
  /** Any text. */
  key: string;
  /** How many may run at once. */
  limit?: number | null;
  /** How many may start in any one period, as "10/s". */
  rate?: string | null;
}

export interface Work {
  /** A list is executed as it is; text goes to /bin/sh -c. */
  command?: string | ReadonlyArray<string> | null;
  /** In place of `command`: several, by name, that run side by side. */
  lanes?: Record<string, Lane> | null;
  /** The sandbox's root filesystem. Default: "base". */
  template?: string | null;
  /** `user`, or `root` of the sandbox only. By default, the template's. */
  user?: string | null;
  /** Where the command starts, if not in /job. */
  workdir?: string | null;
  /** If the command succeeds, store what it changed as a layer for a template. */
  save_layer?: boolean | null;
  /** Environment variables. */
  env?: Record<string, string> | null;
  /** The project's secrets to set as variables. */
  secrets?: ReadonlyArray<string> | null;
  /** What the command reads. */
  stdin?: string | Stdin | null;
  /** Files and folders, by their path below /job. */
  inputs?: Record<string, Input> | null;
  /** An s3:// folder in one of the project's buckets, for a copy of the outputs. */
  deliver_to?: string | null;
  /** What the job may use. */
  limits?: Limits | null;
  /** What the job can reach besides its own loopback. Default: "none". */
  network?: Network | null;
  /** The kind of sandbox. By default, the weakest that its project allows. */
  runtime?: "namespace" | "gvisor" | "microvm" | "e2b" | null;
  /** Queues are served in turn, so that one backlog does not hold up another. Default: "default". */
  queue?: string | null;
  /** The job's rank among those that wait. Default: "normal". */
  priority?: "normal" | "high" | "low" | null;
  /** How long to wait before it may start. */
  delay?: string | number | null;
  /** When it may start. */
  run_at?: string | null;
  /** It is not started later than this after it was due. */
  expires?: string | number | null;
  /** When to try again. */
  retry?: Retry | null;
  /** Fail as worker_lost rather than ever start again. */
  at_most_once?: boolean | null;
  /** Bounds that it shares with every job that has the same key. */
  concurrency?: Concurrency | null;
  /** Text to find the job by. */
  labels?: Record<string, string> | null;
  /** Where to POST its result, in place of the project's webhook. */
  webhook?: string | null;
}

export interface Job extends Work {
  /** The same id and document is the same job. Made up if left out. */
  id?: string | null;
}

export interface FanOutItem {
  /** MAYFLY_ITEM. By default, the item's index. */
  value?: string | null;
  /** Variables, over the step's. */
  env?: Record<string, string> | null;
  /** Inputs, over the step's. */
  inputs?: Record<string, Input> | null;
}

export interface FanOut {
  /** A step, for each file that it wrote. */
  files?: string | null;
  /** A step that fans out, to follow item by item. */
  step?: string | null;
  /** Blobs that each hold a part of a long list, as JSON. */
  pages?: ReadonlyArray<string> | null;
  /** How many items each page but the last has. */
  page_size?: number | null;
  /** How many the pages have in all. */
  count?: number | null;
}

export interface Step extends Work {
  /** The steps that must end first. Their outputs are in /job/in/STEP. */
  needs?: ReadonlyArray<string> | string | null;
  /** Run one job for each item. */
  for_each?: ReadonlyArray<string | number | FanOutItem> | FanOut | null;
  /** Most jobs of a fan-out that are unfinished at once. Default: 1000. */
  parallel?: number | null;
  /** If it fails, the steps after it still run, and the pipeline can succeed. */
  allow_failure?: boolean | null;
  /** Run even after a failure or a cancel. */
  always?: boolean | null;
  /** Reuse the result of a job that was the same. */
  cache?: boolean | null;
}

export interface Pipeline {
  /** As a job's, and never the same as one. Made up if left out. */
  id?: string | null;
  /** Variables of every step. */
  params?: Record<string, string> | null;
  /** Fields of every step that does not set them. */
  defaults?: Step | null;
  /** By name: a job's fields, and a step's. */
  steps: Record<string, Step>;
  /** Text to find it and its jobs by. */
  labels?: Record<string, string> | null;
  /** Where to POST how it ended, in place of the project's webhook. */
  webhook?: string | null;
}

export interface Schedule {
  /** Starts the id of each of its runs. */
  name: string;
  /** Five fields as in a crontab, a word such as @daily, or "@every 30s". */
  cron: string;
  /** The IANA time zone whose clocks it follows. Default: "UTC". */
  timezone?: string | null;
  /** What a tick does while an earlier run is unfinished. Default: "skip". */
  overlap?: "skip" | "allow" | "queue" | "replace" | null;
  /** Which of the ticks that could not fire in time still do. Default: "latest". */
  catch_up?: "latest" | "all" | "none" | null;
  /** Fire nothing. If left out, it stays as it is. */
  paused?: boolean | null;
  /** What each tick submits. */
  job?: Job | null;
  /** The same, in place of `job`. */
  pipeline?: Pipeline | null;
}

export type JobState = "queued" | "running" | "succeeded" | "failed" | "cancelled";

export type FailureReason = "exit" | "signal" | "timeout" | "out_of_memory" | "disk_full" | "too_many_processes" | "start_failed" | "input_failed" | "output_failed" | "expired" | "dependency_failed" | "worker_lost" | "invalid";

export interface Progress {
  fraction: number | null;
  message: string;
}

export interface JobSummary {
  /** The job's id. */
  id: string;
  /** The last three are final. */
  state: JobState;
  /** Why it failed. */
  reason: FailureReason | null;
  /** The command's exit status, if it exited. */
  exit_code: number | null;
  /** How many times it has been started. */
  attempt: number;
  /** Its queue. */
  queue: string;
  /** Its labels. */
  labels: Record<string, string>;
  /** When it was accepted. */
  created_at: string;
  /** When a worker last claimed it. */
  started_at: string | null;
  /** When it became final. */
  finished_at: string | null;
  /** When it may start, while it is delayed. */
  due_at: string | null;
  /** What it last said of how far it has come, while it runs. */
  progress: Progress | null;
  /** Its submitter's, if that sent one. */
  traceparent?: string;
  /** What came with that. */
  tracestate?: string;
}

export interface Output {
  /** Below /job/out. */
  path: string;
  /** In bytes. */
  size: number;
  /** In hex. */
  sha256: string;
  /** Present if the file could be run. */
  executable?: boolean;
}

export interface Log {
  /** Bytes kept. */
  size: number;
  /** The middle was left out, as the log passed limits.logs. */
  cut: boolean;
}

export interface Logs {
  /** Standard output. */
  stdout: Log;
  /** Standard error. */
  stderr: Log;
}

export interface Usage {
  /** How long the command ran. */
  wall_ms: number;
  /** Processor time. */
  cpu_ms: number;
  /** Most memory in use, file cache included. */
  peak_memory_bytes: number;
}

export interface LaneResult {
  /** One of the final states. */
  state: JobState;
  /** Why it failed. */
  reason: FailureReason | null;
  /** If its command exited. */
  exit_code: number | null;
  /** If a signal ended it. */
  signal: number | null;
  /** What went wrong, in words. */
  message: string | null;
  /** How long it ran. */
  wall_ms: number;
  /** What the logs route holds. */
  logs: Logs;
  /** The last 4 KiB, as text. */
  stdout: string;
  /** The last 4 KiB, as text. */
  stderr: string;
}

export interface JobResult extends JobSummary {
  /** What went wrong, in words. */
  message: string | null;
  /** The signal that ended the command. */
  signal: number | null;
  /** The files that it left under /job/out. */
  outputs: Array<Output>;
  /** What the logs route holds. */
  logs: Logs;
  /** What it used. */
  usage: Usage;
  /** With save_layer, the blob of its changes. */
  layer?: string;
  /** The last 4 KiB, as text. */
  stdout: string;
  /** The last 4 KiB, as text. */
  stderr: string;
  /** How each lane ended, if any ran. */
  lanes?: Record<string, LaneResult>;
  /** The JSON in /job/result.json, or null. With lanes, an object of theirs. */
  result: unknown;
}

export interface PipelineSummary {
  /** The pipeline's id. */
  id: string;
  /** The last three are final. */
  state: JobState;
  /** Why it failed. */
  reason: FailureReason | null;
  /** Its labels. */
  labels: Record<string, string>;
  /** When it was accepted. */
  created_at: string;
  /** When it started. */
  started_at: string | null;
  /** When it became final. */
  finished_at: string | null;
  /** Its submitter's, if that sent one. */
  traceparent?: string;
  /** What came with that. */
  tracestate?: string;
}

export interface Counts {
  queued: number;
  running: number;
  succeeded: number;
  failed: number;
  cancelled: number;
}

export interface StepResult {
  /** Of all its jobs together. */
  state: JobState;
  /** Why it failed. */
  reason: FailureReason | null;
  /** The steps that it waits for. */
  needs: Array<string>;
  /** It has a for_each. */
  fan_out: boolean;
  /** How many jobs it has, once that is known. */
  total: number | null;
  /** Its jobs, by state. */
  counts: Counts;
  /** The batch that holds its jobs. */
  batch: string;
  /** Their ids, up to the last one made. */
  jobs?: Array<string>;
}

export interface PipelineResult extends PipelineSummary {
  /** Its first failure, in words. */
  message: string | null;
  /** By name, in an order in which they can run. */
  steps: Record<string, StepResult>;
}

export interface Batch {
  /** Its id. */
  id: string;
  /** Final once all its jobs are, unless it is open. */
  state: JobState;
  /** Whether more jobs will come. */
  intake: "closed" | "open" | "stopped";
  /** How many jobs it has. */
  total: number;
  /** Its jobs, by state. */
  counts: Counts;
}

export interface Link {
  /** Whoever has it can download. */
  url: string;
  /** When it stops working. */
  expires_at: string;
}

export interface Tick {
  /** What became of it. */
  outcome: "fired" | "manual" | "skipped" | "missed" | "refused";
  /** The first of the ticks that share this entry. */
  scheduled_at: string;
  /** The last of them. */
  last_scheduled_at: string | null;
  /** How many they are, unless over 1,000 passed at once. */
  count: number | null;
  /** Why it did not fire. */
  message: string | null;
  /** The job or pipeline that it made. */
  id: string | null;
  /** That run's, until it expires. */
  state: JobState | null;
  /** Why that run failed. */
  reason: FailureReason | null;
  /** What that run is, until it expires: job or pipeline. */
  kind: string | null;
}

export interface ScheduleSummary {
  /** Starts the id of each of its runs. */
  name: string;
  /** Five fields as in a crontab, a word such as @daily, or "@every 30s". */
  cron: string;
  /** The IANA time zone whose clocks it follows. */
  timezone: string;
  /** What a tick does while an earlier run is unfinished. */
  overlap: "skip" | "allow" | "queue" | "replace";
  /** Which of the ticks that could not fire in time still do. */
  catch_up: "latest" | "all" | "none";
  /** It fires nothing. */
  paused: boolean;
  /** Its next tick. */
  next_at: string | null;
  /** The tick that waits for an earlier run. */
  waiting_since: string | null;
  /** What keeps it from firing. */
  problem: string | null;
  /** The newest entry of its history. */
  last: Tick | null;
}

export interface ScheduleStatus extends ScheduleSummary {
  /** Its next five ticks. */
  next: Array<string>;
  /** The last 100 entries, newest first. */
  history: Array<Tick>;
  /** Not shown to a `read` key. */
  job?: Job;
  /** Nor is this. */
  pipeline?: Pipeline;
  /** What this request did to it. */
  change?: "created" | "updated" | "unchanged";
}
