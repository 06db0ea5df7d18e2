#include "dispatcher/api/stats.h"
#include "dispatcher/resources/resources.h"
#include "schemas/stats.h"

static const struct field parameters[] = {
    {PARAMETER("id", text), .rule = &queue_name_rule, .help = "The queue's name."},
    {PARAMETER("range", choice), .choices = stats_range_names, .fallback = 1,
     .help = "How far back to go."},
    {0},
};

static const struct field queue_fields[] = {
    {ALWAYS("name", text), .help = "Its name."},
    {ALWAYS("paused", flag), .help = "None of its jobs is started."},
    {ALWAYS("waiting", count), .help = "Jobs that are due."},
    {ALWAYS("delayed", count), .help = "Jobs that are not due yet."},
    {ALWAYS("running", count), .help = "Jobs that run."},
    {NULLABLE("oldest_ms", count), .help = "How long the oldest ready job has been due."},
    {ALWAYS("workers", count), .help = "How many serve it."},
    {0},
};
static const struct field queue = {SHAPE("Queue", queue_fields)};

static const struct field queues_fields[] = {
    {ALWAYS("queues", list), .item = &queue, .help = "The project's queues."},
    {0},
};
static const struct field queues = {SHAPE("QueueList", queues_fields)};

static const struct field room_fields[] = {
    {ALWAYS("cpu", real), .help = "Cores."},
    {ALWAYS("memory_bytes", count), .help = "Memory."},
    {ALWAYS("disk_bytes", count), .help = "Disk."},
    {0},
};
static const struct field room = {SHAPE("Room", room_fields)};

static const struct field worker_fields[] = {
    {ALWAYS("id", text), .help = "Its id."},
    {ALWAYS("host", text), .help = "Its machine's name."},
    {NULLABLE("queues", list), .item = &any_text, .help = "Those that it serves; null for all."},
    {ALWAYS("runtimes", list), .item = &any_text, .help = "The kinds of sandbox that it makes."},
    {ALWAYS("draining", flag), .help = "It takes no more jobs."},
    {ALWAYS("running", count), .help = "Jobs that it runs."},
    {ALWAYS("size", shape), .item = &room, .help = "What it has."},
    {ALWAYS("room", shape), .item = &room, .help = "What it gives out, with CPU overcommitted."},
    {ALWAYS("free", shape), .item = &room, .help = "What is left of that."},
    {0},
};
static const struct field worker = {SHAPE("Worker", worker_fields)};

static const struct field workers_fields[] = {
    {ALWAYS("workers", list), .item = &worker, .help = "Those heard from in the last 15 seconds."},
    {0},
};
static const struct field workers = {SHAPE("WorkerList", workers_fields)};

static const struct field bucket = {WRITTEN("StatsBucket", stats_bucket_table)};

static const struct field stats_fields[] = {
    {ALWAYS("step_ms", count), .help = "How long each bucket is."},
    {ALWAYS("total", shape), .item = &bucket, .help = "The whole range as one bucket."},
    {ALWAYS("buckets", list), .item = &bucket, .help = "Oldest first. The last is not over yet."},
    {0},
};
static const struct field stats = {SHAPE("Stats", stats_fields)};

static const struct route routes[] = {
    {"GET", "/v1/queues", SCOPE_READ, queues_show, "listQueues", "List the queues",
     .gives = &queues},
    {"GET", "/v1/queues/{id}", SCOPE_READ, queues_show, "getQueue", "Show a queue",
     .gives = &queue},
    {"POST", "/v1/queues/{id}/pause", SCOPE_ADMIN, queues_pause, "pauseQueue",
     "Stop starting a queue's jobs", .gives = &queue},
    {"POST", "/v1/queues/{id}/resume", SCOPE_ADMIN, queues_resume, "resumeQueue",
     "Start a queue's jobs again", .gives = &queue},
    {"GET", "/v1/workers", SCOPE_OPERATOR, workers_list, "listWorkers", "List the workers",
     .gives = &workers},
    {"GET", "/v1/stats", SCOPE_READ, stats_show, "getStats", "Show the project's history",
     .parameters = {"range"}, .gives = &stats},
    {0},
};

const struct resource queue_resource = {"queues", "Queues, their workers, and their history.",
                                        routes, parameters};
