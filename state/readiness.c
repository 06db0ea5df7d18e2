#include "state/readiness.h"

#include "lib/base/clock.h"
#include "lib/kafka/admin.h"
#include "lib/loop/alarm.h"
#include "lib/metrics/scrape.h"
#include "state/objects.h"
#include "state/topics.h"

/* A check that has been out for this long counts as failed until it is back. */
#define PATIENCE_MS (5 * SECOND_MS)

enum service {
    REDIS,
    KAFKA,
    S3,
    SERVICE_COUNT,
};

static const char *const service_names[] = {"redis", "kafka", "s3", NULL};

static const struct terms {
    const char *title;
    int64_t period_ms, retry_ms;
} terms[] = {
    [REDIS] = {"Redis", SECOND_MS, 100},
    [KAFKA] = {"Kafka", 2 * SECOND_MS, 500},
    [S3] = {"S3", 5 * SECOND_MS, 500}, /* each request may cost money */
};

struct check {
    struct readiness *readiness;
    enum service service;
    struct alarm *alarm;
    int64_t sent_ms;      /* 0 unless it is out */
    struct error cause;   /* for anyone to see; of kind 0 if it passed */
    struct error failure; /* a thread's, with addresses in it; likewise */
    bool has_complained;
};

struct readiness {
    const struct settings *settings;
    struct state *state;
    struct catalog *catalog;
    const char *obstacle;
    struct check checks[SERVICE_COUNT];
    size_t count; /* `serve` has only the first */

    struct pool *threads;
    struct kafka_admin *kafka;
    struct blob_store *store; /* its own, so that it can be interrupted */
    atomic_bool is_stopping;
};

/* `cause` is NULL if it passed. `details`, which may be NULL too, only go to the log. */
static void conclude(struct check *check, const char *cause, const struct error *details)
{
    const struct terms *its = &terms[check->service];
    bool is_news = !check->has_complained || g_strcmp0(cause, check->cause.message) != 0;
    if (details && is_news && !check->readiness->is_stopping) {
        log_warning("not ready: %s", details->message);
    } else if (!cause && check->has_complained) {
        log_info("%s passes its check again", its->title);
    }
    check->has_complained = cause && (details || check->has_complained);
    check->cause = (struct error){0};
    if (cause) {
        error_record(&check->cause, ERROR_UNAVAILABLE, "%s", cause);
    }
    check->sent_ms = 0;
    alarm_set(check->alarm, cause ? its->retry_ms : its->period_ms);
}

static void conclude_call(struct check *check, const struct error *failure)
{
    g_autofree char *cause =
        !failure ? NULL
                 : g_strconcat(terms[check->service].title,
                               failure->kind == ERROR_UNAVAILABLE ? " does not answer"
                                                                  : " refuses; see the log",
                               NULL);
    conclude(check, cause, failure);
}

static void on_catalog_read(void *check, const struct catalog_entry *entry, const struct error *err)
{
    (void)entry;
    conclude(check, err ? "Redis is being refilled from the object store" : NULL, NULL);
}

static void on_probed(void *context, const struct redis_reply *reply, const struct error *failure)
{
    struct check *check = context;
    struct readiness *readiness = check->readiness;
    struct error err;
    if (failure) {
        conclude_call(check, failure);
    } else if (!state_probe_has_workers(reply)) {
        conclude(check,
                 "no worker has joined Redis yet, or it was emptied; if so, run `mayfly recover`",
                 NULL);
    } else if (!state_probe_keeps_jobs(reply, &readiness->settings->redis, &err)) {
        conclude(check, err.message, &err);
    } else if (readiness->catalog) {
        catalog_read(readiness->catalog, catalog_project_name(DEFAULT_PROJECT), on_catalog_read,
                     check);
    } else {
        conclude(check, NULL, NULL);
    }
}

static void pass_broker(void *context, const char *host, int port)
{
    (void)context, (void)host, (void)port;
}

/* On a thread. */
static void ask(void *context)
{
    struct check *check = context;
    struct readiness *readiness = check->readiness;
    bool has_passed;
    if (check->service == KAFKA) {
        g_autofree char *topic =
            topic_of_events(readiness->settings->kafka.prefix, DEFAULT_PROJECT);
        has_passed =
            kafka_admin_brokers(readiness->kafka, topic, pass_broker, NULL, &check->failure);
    } else {
        g_autofree char *fleet = fleet_id_get(readiness->store, &check->failure);
        has_passed = fleet || check->failure.kind == ERROR_NOT_FOUND;
    }
    check->failure.kind = has_passed ? 0 : check->failure.kind;
}

static void on_asked(void *context)
{
    struct check *check = context;
    conclude_call(check, check->failure.kind ? &check->failure : NULL);
}

static void send_check(void *context)
{
    struct check *check = context;
    if (check->readiness->is_stopping) {
        return;
    }
    check->sent_ms = clock_boot_ms();
    if (check->service == REDIS) {
        state_probe(check->readiness->state, on_probed, check);
    } else {
        pool_run(check->readiness->threads, ask, on_asked, check);
    }
}

static bool is_overdue(const struct check *check)
{
    return check->sent_ms > 0 && clock_boot_ms() - check->sent_ms > PATIENCE_MS;
}

static bool read_ignored(GStrv names, struct error *err)
{
    for (char **name = names; *name; name++) {
        if (!g_strv_contains(service_names, *name)) {
            field_suggest("unknown service", *name, service_names, err);
            error_record_field(err, "ignore");
            return document_name_field(err);
        }
    }
    return true;
}

bool readiness_judge(const struct readiness *readiness, const char *ignored, struct error *err)
{
    g_auto(GStrv) names = g_strsplit(ignored ?: "", ",", SERVICE_COUNT + 1);
    if (!read_ignored(names, err)) {
        return false;
    }
    g_autoptr(GString) causes = g_string_new(readiness->obstacle);
    for (size_t i = 0; i < readiness->count; i++) {
        const struct check *check = &readiness->checks[i];
        const char *separator = causes->len > 0 ? "; " : "";
        if (g_strv_contains((const char *const *)names, service_names[i])) {
            continue;
        }
        if (is_overdue(check)) {
            g_string_append_printf(causes, "%s%s does not answer", separator, terms[i].title);
        } else if (check->cause.kind) {
            g_string_append_printf(causes, "%s%s", separator, check->cause.message);
        }
    }
    return causes->len == 0 || error_set(err, ERROR_UNAVAILABLE, "%s", causes->str);
}

static void report(void *context, struct metrics_page *page)
{
    const struct readiness *readiness = context;
    metrics_put(page, METRIC_READY, readiness_judge(readiness, NULL, &(struct error){0}));
    for (size_t i = 0; i < readiness->count; i++) {
        const struct check *check = &readiness->checks[i];
        metrics_put(page, METRIC_SERVICE_UP, !check->cause.kind && !is_overdue(check),
                    service_names[i]);
    }
}

static bool connect_fleet(struct readiness *readiness, struct event_base *base, struct error *err)
{
    const struct settings *settings = readiness->settings;
    return (readiness->threads = pool_new(base, SERVICE_COUNT - 1, err)) &&
           (readiness->store = objects_open(settings, err)) &&
           (readiness->kafka = kafka_admin_new(&settings->kafka, &readiness->is_stopping, err));
}

struct readiness *readiness_new(struct event_base *base, const struct settings *settings,
                                struct state *state, struct catalog *catalog, struct error *err)
{
    struct readiness *readiness = g_new(struct readiness, 1);
    *readiness = (struct readiness){settings, state, .catalog = catalog};
    if (settings->kafka.brokers && !connect_fleet(readiness, base, err)) {
        readiness_free(readiness);
        return NULL;
    }
    readiness->count = settings->kafka.brokers ? SERVICE_COUNT : 1;
    for (enum service service = 0; service < readiness->count; service++) {
        struct check *check = &readiness->checks[service];
        *check = (struct check){readiness, service, .alarm = alarm_new(base, send_check, check)};
        error_record(&check->cause, ERROR_UNAVAILABLE, "%s has not answered yet",
                     terms[service].title);
        alarm_set(check->alarm, 0);
    }
    scrape_attach(report, readiness);
    return readiness;
}

void readiness_set_obstacle(struct readiness *readiness, const char *cause)
{
    readiness->obstacle = cause;
}

void readiness_stop(struct readiness *readiness)
{
    if (readiness && !atomic_exchange(&readiness->is_stopping, true) && readiness->store) {
        blob_store_interrupt(readiness->store);
    }
}

void readiness_free(struct readiness *readiness)
{
    if (!readiness) {
        return;
    }
    scrape_detach(readiness);
    readiness_stop(readiness);
    pool_free(readiness->threads);
    kafka_admin_drop(&readiness->kafka);
    blob_store_free(readiness->store);
    for (size_t i = 0; i < readiness->count; i++) {
        alarm_free(readiness->checks[i].alarm);
    }
    g_free(readiness);
}
