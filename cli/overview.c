#include "cli/overview.h"

#include "cli/columns.h"
#include "cli/member.h"
#include "lib/base/units.h"

static char *queue_state(const json_t *queue)
{
    return g_strdup(json_is_true(json_object_get(queue, "paused")) ? "paused" : "active");
}

static char *queue_age(const json_t *queue)
{
    static const struct {
        int64_t ms;
        char letter;
    } units[] = {{DAY_MS, 'd'}, {HOUR_MS, 'h'}, {MINUTE_MS, 'm'}, {SECOND_MS, 's'}};
    if (!json_is_number(json_object_get(queue, "oldest_ms"))) {
        return g_strdup("-");
    }
    int64_t age_ms = member_number(queue, "oldest_ms");
    size_t i = 0;
    while (i + 1 < G_N_ELEMENTS(units) && age_ms < units[i].ms) {
        i++;
    }
    return g_strdup_printf("%.1f%c", (double)age_ms / (double)units[i].ms, units[i].letter);
}

const struct column queue_columns[] = {
    {"QUEUE", .member = "name"},      {"STATE", .describe = queue_state},
    {"WAITING", .member = "waiting"}, {"DELAYED", .member = "delayed"},
    {"RUNNING", .member = "running"}, {"OLDEST", .describe = queue_age},
    {"WORKERS", .member = "workers"}, {0},
};

static char *worker_state(const json_t *worker)
{
    return g_strdup(json_is_true(json_object_get(worker, "draining")) ? "draining" : "active");
}

/* Free CPU includes the overcommit, so it would read oddly as a part of the size. */
static char *worker_cpu(const json_t *worker)
{
    return g_strdup_printf(
        "%g", json_number_value(json_object_get(json_object_get(worker, "size"), "cpu")));
}

static char *free_bytes(const json_t *worker, const char *name)
{
    return g_strdup_printf(
        "%s of %s", units_round_size(member_number(json_object_get(worker, "free"), name)).text,
        units_round_size(member_number(json_object_get(worker, "size"), name)).text);
}

static char *worker_memory(const json_t *worker)
{
    return free_bytes(worker, "memory_bytes");
}

static char *worker_disk(const json_t *worker)
{
    return free_bytes(worker, "disk_bytes");
}

static char *join(const json_t *names)
{
    GString *text = g_string_new(json_is_array(names) ? "" : "(all)");
    size_t index;
    const json_t *name;
    json_array_foreach (names, index, name) {
        g_string_append_printf(text, "%s%s", index > 0 ? "," : "", json_string_value(name) ?: "");
    }
    return g_string_free(text, false);
}

static char *worker_queues(const json_t *worker)
{
    return join(json_object_get(worker, "queues"));
}

static char *worker_runtimes(const json_t *worker)
{
    return join(json_object_get(worker, "runtimes"));
}

void overview_print_workers(const json_t *workers)
{
    static const struct column columns[] = {
        {"WORKER", .member = "id"},
        {"HOST", .member = "host"},
        {"STATE", .describe = worker_state},
        {"RUNNING", .member = "running"},
        {"CPU", .describe = worker_cpu},
        {"FREE MEMORY", .describe = worker_memory},
        {"FREE DISK", .describe = worker_disk},
        {"RUNTIMES", .describe = worker_runtimes},
        {"QUEUES", .describe = worker_queues},
        {0},
    };
    columns_print(columns, workers);
}
