/* mayfly recover: gives a fleet whose Redis was wiped or replaced its finished jobs back. */
#include <inttypes.h>

#include "cli/commands.h"
#include "cli/daemon.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"
#include "lib/kafka/admin.h"
#include "state/blocking.h"
#include "state/catalog_refill.h"
#include "state/keeping.h"
#include "state/objects.h"
#include "state/topics.h"

#define BATCH_RECORDS 100
#define BATCH_BYTES ((size_t)(4 * MIB))

struct recovery {
    struct daemon daemon;
    atomic_bool is_stopping; /* never set: a signal may simply end the process */
    struct blocking *redis;
    struct kafka_admin *kafka;
    char *fleet;
    GStrv projects;
    const char *project; /* the one that is being read */
    GPtrArray *paused;   /* projects and queues, by turns */
    GPtrArray *batch;    /* records that Redis does not have yet */
    size_t batch_bytes;
    int64_t events, records;
    bool are_events_lost;
};

static void recovery_clear(struct recovery *recovery)
{
    g_clear_pointer(&recovery->batch, g_ptr_array_unref);
    g_clear_pointer(&recovery->paused, g_ptr_array_unref);
    g_free(recovery->fleet);
    g_strfreev(recovery->projects);
    kafka_admin_drop(&recovery->kafka);
    blocking_drop(&recovery->redis);
    daemon_clear(&recovery->daemon);
}

static bool open_services(struct recovery *recovery, const char *config, struct error *err)
{
    struct daemon *daemon = &recovery->daemon;
    const struct settings *settings = &daemon->settings;
    return daemon_init(daemon, config, err) && daemon_require_fleet(daemon, err) &&
           (daemon->store = objects_open(settings, err)) &&
           (recovery->redis = blocking_new(settings, &recovery->is_stopping, err)) &&
           (recovery->kafka = kafka_admin_new(&settings->kafka, &recovery->is_stopping, err));
}

static bool read_fleet(struct recovery *recovery, struct error *err)
{
    recovery->fleet = fleet_id_get(recovery->daemon.store, err);
    return recovery->fleet ||
           error_wrap(err, "check the s3 settings: bucket %s", recovery->daemon.settings.s3.bucket);
}

static void read_text(void *into, const struct redis_reply *reply)
{
    *(char **)into = g_strdup(redis_text(reply));
}

static bool refuse_owner(const struct recovery *recovery, const char *owner, struct error *err)
{
    if (g_str_equal(owner, recovery->fleet)) {
        return error_set(err, ERROR_CONFLICT,
                         "Redis already belongs to this fleet, %s, so there is nothing to recover",
                         owner);
    }
    return error_set(err, ERROR_CONFLICT,
                     "Redis belongs to the fleet %s, and the bucket to %s; check redis.url and the "
                     "s3 settings",
                     owner, recovery->fleet);
}

static bool check_redis_is_free(struct recovery *recovery, struct error *err)
{
    struct blocking *redis = recovery->redis;
    g_autofree char *owner = NULL;
    state_fleet(blocking_state(redis), blocking_done, redis);
    return blocking_await(redis, read_text, &owner, err) &&
           (*owner == '\0' || refuse_owner(recovery, owner, err));
}

static bool restore_catalog(struct recovery *recovery, struct error *err)
{
    struct blocking *redis = recovery->redis;
    state_insist_on_fleet(blocking_state(redis), NO_FLEET);
    if (!catalog_refill(redis, recovery->daemon.store, err)) {
        return error_wrap(err, "restore projects, keys and secrets");
    }
    state_projects(blocking_state(redis), blocking_done, redis);
    return blocking_await(redis, state_projects_read, &recovery->projects, err);
}

static bool add_paused(void *context, const struct blob_entry *entry, struct error *err)
{
    (void)err;
    struct recovery *recovery = context;
    g_ptr_array_add(recovery->paused, g_strdup(recovery->project));
    g_ptr_array_add(recovery->paused, g_path_get_basename(entry->key));
    return true;
}

static bool read_paused(struct recovery *recovery, struct error *err)
{
    g_autofree char *folder = paused_folder(recovery->project);
    return blob_list(recovery->daemon.store, folder, add_paused, recovery, err);
}

static bool restore_batch(struct recovery *recovery, struct error *err)
{
    struct blocking *redis = recovery->redis;
    GPtrArray *batch = recovery->batch;
    if (batch->len == 0) {
        return true;
    }
    state_restore(blocking_state(redis), recovery->project, (GBytes *const *)batch->pdata,
                  batch->len, blocking_done, redis);
    if (!blocking_await(redis, NULL, NULL, err)) {
        return error_wrap(err, "restore finished jobs");
    }
    recovery->records += batch->len;
    g_ptr_array_set_size(batch, 0);
    recovery->batch_bytes = 0;
    return true;
}

/* Only a `finished` event has a record. */
static bool visit_event(void *context, const char *record, struct error *err)
{
    struct recovery *recovery = context;
    recovery->events++;
    if (!record) {
        return true;
    }
    size_t size;
    void *data = g_base64_decode(record, &size);
    g_ptr_array_add(recovery->batch, g_bytes_new_take(data, size));
    recovery->batch_bytes += size;
    return (recovery->batch->len < BATCH_RECORDS && recovery->batch_bytes < BATCH_BYTES) ||
           restore_batch(recovery, err);
}

static bool restore_finished(struct recovery *recovery, struct error *err)
{
    g_autofree char *topic =
        topic_of_events(recovery->daemon.settings.kafka.prefix, recovery->project);
    g_autoptr(GArray) spans = kafka_admin_list(recovery->kafka, topic, err);
    if (!spans) {
        return false;
    }

    bool has_topic = false;
    for (guint i = 0; i < spans->len; i++) {
        const struct kafka_span *span = &g_array_index(spans, struct kafka_span, i);
        if (!g_str_equal(span->topic, topic)) {
            continue;
        }
        has_topic = true;
        if (!kafka_admin_read(recovery->kafka, span, HEADER_RECORD, visit_event, recovery, err)) {
            return false;
        }
    }
    /* To go on under a mistyped prefix would run every finished job again. */
    if (!has_topic && !recovery->are_events_lost) {
        return error_set(err, ERROR_NOT_FOUND,
                         "Kafka has no topic %s; check kafka.prefix, or pass --events-lost if "
                         "its events are lost too",
                         topic);
    }
    return restore_batch(recovery, err);
}

static bool restore_projects(struct recovery *recovery, struct error *err)
{
    recovery->paused = g_ptr_array_new_null_terminated(1, g_free, true);
    recovery->batch = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    for (char **project = recovery->projects; *project; project++) {
        recovery->project = *project;
        if (!read_paused(recovery, err) || !restore_finished(recovery, err)) {
            return false;
        }
    }
    return true;
}

/* Last, since it lets the workers go. Until then a recovery can be interrupted, and run again. */
static bool reopen(struct recovery *recovery, struct error *err)
{
    struct blocking *redis = recovery->redis;
    g_autofree char *owner = NULL;
    state_found(blocking_state(redis), recovery->fleet,
                (const char *const *)recovery->paused->pdata, blocking_done, redis);
    return blocking_await(redis, read_text, &owner, err) &&
           (g_str_equal(owner, recovery->fleet) || refuse_owner(recovery, owner, err));
}

static void report(const struct recovery *recovery, bool as_json)
{
    json_auto_t *paused = json_array();
    for (guint i = 0; i < recovery->paused->len; i += 2) {
        const char *project = recovery->paused->pdata[i];
        const char *queue = recovery->paused->pdata[i + 1];
        json_array_append_new(paused, g_str_equal(project, DEFAULT_PROJECT)
                                          ? json_string(queue)
                                          : json_sprintf("%s/%s", project, queue));
    }
    if (as_json) {
        json_auto_t *json = json_pack("{ss sI sI sO}", "fleet", recovery->fleet, "events",
                                      (json_int_t)recovery->events, "restored",
                                      (json_int_t)recovery->records, "paused", paused);
        terminal_json(json);
        return;
    }
    terminal_line("Read %" PRId64 " events, and restored %" PRId64 " results.", recovery->events,
                  recovery->records);
    for (size_t i = 0; i < json_array_size(paused); i++) {
        terminal_line("The queue %s stays paused.", json_string_value(json_array_get(paused, i)));
    }
    terminal_line("Redis belongs to the fleet %s again. Its workers now run the unfinished jobs.",
                  recovery->fleet);
}

int command_recover(int argc, char **argv)
{
    g_autofree char *config = NULL;
    gboolean as_json = false;
    gboolean are_events_lost = false;
    const GOptionEntry options[] = {
        OPTION_FLAG("events-lost", 0, &are_events_lost,
                    "Go on if a project has no events topic, and so no results"),
        OPTION_CONFIG(&config),
        OPTION_JSON(&as_json),
        {0},
    };
    struct syntax syntax = {
        .summary = "Refill a fleet's wiped or replaced Redis from Kafka and the object store.",
        .options = options,
        .is_local = true};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    CLEANUP(recovery_clear) struct recovery recovery = {.are_events_lost = are_events_lost};
    struct error err;
    if (!open_services(&recovery, config, &err) || !read_fleet(&recovery, &err) ||
        !check_redis_is_free(&recovery, &err) || !restore_catalog(&recovery, &err) ||
        !restore_projects(&recovery, &err) || !reopen(&recovery, &err)) {
        return cli_fail(&err);
    }
    report(&recovery, as_json);
    return EXIT_SUCCESS;
}
