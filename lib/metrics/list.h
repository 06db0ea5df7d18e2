/*
 * Every metric: its constant, type, name, help and labels. Whoever includes this defines METRIC.
 * `make schemas` prints docs/metrics.md from it.
 */

/* Any process. */
METRIC(BUILD, GAUGE, "mayfly_build_info", "Always 1.", "version", "role")
METRIC(READY, GAUGE, "mayfly_ready", "1 while /readyz answers 200.")
METRIC(SERVICE_UP, GAUGE, "mayfly_service_up", "1 if the service passed its last check.", "service")
METRIC(CALL_SECONDS, HISTOGRAM, "mayfly_service_call_seconds",
       "Time of a command to Redis, a send to Kafka, or a request to S3 until its answer starts.",
       "service")
METRIC(CALL_ERRORS, COUNTER, "mayfly_service_errors_total", "Those of them that failed.", "service")
METRIC(CPU, COUNTER, "process_cpu_seconds_total", "Processor time, without that of sandboxes.")
METRIC(MEMORY, GAUGE, "process_resident_memory_bytes", "Memory in use.")
METRIC(OPEN_FDS, GAUGE, "process_open_fds", "Open file descriptors.")
METRIC(MAX_FDS, GAUGE, "process_max_fds", "The most that it may open.")
METRIC(STARTED, GAUGE, "process_start_time_seconds", "When it started, in Unix time.")

/* A worker. */
METRIC(PHASE_SECONDS, HISTOGRAM, "mayfly_job_phase_seconds", "Time in each phase of an attempt.",
       "phase")
METRIC(ATTEMPTS, COUNTER, "mayfly_attempts_total",
       "Attempts that ended: succeeded, failed, cancelled, lost, returned or unstarted.", "outcome",
       "reason")
METRIC(JOB_CPU, COUNTER, "mayfly_job_cpu_seconds_total", "Processor time of attempts that ended.")
METRIC(RUNNING, GAUGE, "mayfly_worker_running_jobs", "Jobs that it runs.")
METRIC(CPU_ROOM, GAUGE, "mayfly_worker_cpu_cores",
       "Its room, overcommit included: used by limits, or free.", "state")
METRIC(MEMORY_ROOM, GAUGE, "mayfly_worker_memory_bytes", "The same, of memory.", "state")
METRIC(DISK_ROOM, GAUGE, "mayfly_worker_disk_bytes", "The same, of disk.", "state")
METRIC(DISK_FULL, GAUGE, "mayfly_worker_disk_full", "1 while its disk is too full to claim a job.")
METRIC(WARM, GAUGE, "mayfly_warm_sandboxes", "Sandboxes that are ready and wait for work.")
METRIC(TAKES, COUNTER, "mayfly_sandbox_takes_total",
       "Sandboxes taken: warm, warming (still in the making) or cold.", "result")
METRIC(CACHE_LOOKUPS, COUNTER, "mayfly_cache_lookups_total",
       "Each hit or miss in the cache of a layer, or of a pipeline's step.", "cache", "result")
METRIC(LAYER_BYTES, GAUGE, "mayfly_layer_cache_bytes", "What layers take of worker.cache.")
METRIC(LAYER_LIMIT, GAUGE, "mayfly_layer_cache_limit_bytes", "The size of worker.cache.")
METRIC(LIVES, GAUGE, "mayfly_live_sandboxes", "Live sandboxes that it holds.")
METRIC(LIVES_STOPPED, COUNTER, "mayfly_live_sandboxes_stopped_total",
       "Those that stopped: paused, ended or lost.", "state")

/* A dispatcher. */
METRIC(REQUESTS, COUNTER, "mayfly_http_requests_total",
       "Requests by the pattern of their route, or as other, and by status.", "method", "route",
       "code")
METRIC(REQUEST_SECONDS, HISTOGRAM, "mayfly_http_request_seconds",
       "Time of those that neither wait nor stream.", "method", "route")
METRIC(OPEN_REQUESTS, GAUGE, "mayfly_http_open_requests", "Requests under way.")
METRIC(WEBHOOK_TRIES, COUNTER, "mayfly_webhook_tries_total",
       "Tries at webhooks: delivered, retried or failed for good.", "outcome")

/* The fleet, as each dispatcher reads it from Redis for a scrape. */
METRIC(FLEET_READ, GAUGE, "mayfly_fleet_read",
       "1 if Redis gave the fleet's figures in time. With 0, this scrape has none.")
METRIC(FINISHED, COUNTER, "mayfly_jobs_finished_total",
       "Jobs that became final, those too that never ran.", "project", "state", "reason")
METRIC(QUEUE_WAITING, GAUGE, "mayfly_queue_waiting_jobs",
       "Jobs that are due, in Kafka or in Redis.", "project", "queue")
METRIC(QUEUE_DELAYED, GAUGE, "mayfly_queue_delayed_jobs", "Jobs that are not due yet.", "project",
       "queue")
METRIC(QUEUE_RUNNING, GAUGE, "mayfly_queue_running_jobs", "Jobs that run.", "project", "queue")
METRIC(QUEUE_OLDEST, GAUGE, "mayfly_queue_oldest_seconds",
       "How long the oldest ready job has been due, or 0.", "project", "queue")
METRIC(QUEUE_PAUSED, GAUGE, "mayfly_queue_paused", "1 while it is paused.", "project", "queue")
METRIC(QUEUE_WORKERS, GAUGE, "mayfly_queue_workers", "Workers that serve it.", "project", "queue")
METRIC(WORKERS, GAUGE, "mayfly_workers", "Workers that were heard from in the last 15 seconds.")
METRIC(OUTBOX_EVENTS, GAUGE, "mayfly_outbox_events", "Events that Kafka does not have yet.")
METRIC(OUTBOX_BYTES, GAUGE, "mayfly_outbox_bytes", "Their size. At 64 MiB, admission stops.")
METRIC(WEBHOOK_BYTES, GAUGE, "mayfly_webhook_pending_bytes",
       "Size of the deliveries that wait. At 64 MiB, new ones fail.", "project")
METRIC(REDIS_USED, GAUGE, "mayfly_redis_used_bytes", "Redis's memory in use.")
METRIC(REDIS_MAX, GAUGE, "mayfly_redis_max_bytes", "Its maxmemory, or 0. At 85%, submits fail.")
METRIC(SCHEDULES, GAUGE, "mayfly_schedules", "A project's schedules.", "project")
METRIC(SCHEDULES_OMITTED, GAUGE, "mayfly_schedules_omitted",
       "Those that have no series, for metrics_schedules or for lack of time.", "project")
METRIC(SCHEDULE_SUCCESS, GAUGE, "mayfly_schedule_last_success_timestamp_seconds",
       "When a run of it last succeeded, or 0.", "project", "schedule")
METRIC(SCHEDULE_FAILURE, GAUGE, "mayfly_schedule_last_failure_timestamp_seconds",
       "When a run of it last failed, if any has.", "project", "schedule")
METRIC(SCHEDULE_NEXT, GAUGE, "mayfly_schedule_next_tick_timestamp_seconds",
       "Its next tick, unless it is paused. In the past while that is overdue.", "project",
       "schedule")
