#include "worker/intake.h"

#include "lib/base/units.h"
#include "state/topics.h"
#include "worker/arrival.h"

#define MOST_PER_ADMISSION 64
#define MOST_BYTES_PER_ADMISSION MIB

struct intake {
    const struct worker_services *services;
    void (*admitting)(void *context);
    void *context;
    struct kafka_consumer *consumer;
    GQueue feeds;
};

/* One partition. Redis's offset is the truth, and every reply says where to read on. */
struct feed {
    struct intake *intake; /* NULL once the partition is revoked */
    struct kafka_partition *partition;
    struct partition_position position; /* owns its text */
    int64_t last_timestamp_ms;
    bool is_recognised; /* as the partition that Redis's offset is about */
    bool is_rewound;    /* it is not, and nothing has been admitted from it yet */
    bool is_asking;
    bool is_paused; /* until Redis says otherwise */
};

static void feed_free(struct feed *feed)
{
    g_free((char *)feed->position.project);
    g_free((char *)feed->position.topic);
    g_free(feed);
}

static redis_done on_admitted;

static void ask(struct feed *feed, const struct arrival *arrivals, size_t count)
{
    const struct worker_services *services = feed->intake->services;
    feed->is_asking = true;
    state_admit(services->state, &feed->position, services->settings->worker.ready_jobs, arrivals,
                count, on_admitted, feed);
}

/*
 * A topic that is deleted and made again starts from 0, so reading starts one message early, to see
 * that it is the one that was last admitted.
 */
static bool read_next(struct feed *feed, struct kafka_record *record)
{
    if (!kafka_partition_read(feed->partition, record)) {
        return false;
    }
    bool is_repeat = !feed->is_recognised && record->offset == feed->position.offset - 1;
    feed->is_recognised = true;
    if (is_repeat && record->timestamp_ms != feed->last_timestamp_ms) {
        log_warning("%s is not the topic that it was, and is read from its start",
                    feed->position.topic);
        kafka_partition_seek(feed->partition, 0);
        feed->is_rewound = true;
    }
    return !is_repeat || kafka_partition_read(feed->partition, record);
}

static void admit_some(struct feed *feed, const struct project *project)
{
    struct arrival arrivals[MOST_PER_ADMISSION];
    struct kafka_record record;
    size_t count = 0;
    for (size_t bytes = 0;
         count < MOST_PER_ADMISSION && bytes < MOST_BYTES_PER_ADMISSION && read_next(feed, &record);
         bytes += record.size) {
        arrivals[count++] = arrival_read(project, &feed->position, feed->partition, &record);
    }
    if (count > 0) {
        ask(feed, arrivals, count);
        feed->intake->admitting(feed->intake->context);
    }
    while (count > 0) {
        arrival_clear(&arrivals[--count]);
    }
}

/* False if the feed is gone, or has to pause. */
static bool take_answer(struct feed *feed, const struct error *err)
{
    feed->is_asking = false;
    if (!feed->intake) {
        feed_free(feed);
        return false;
    }
    if (err) {
        log_about(feed->is_paused && err->kind == ERROR_UNAVAILABLE ? LOG_LEVEL_DEBUG
                                                                    : LOG_LEVEL_WARNING,
                  LOG_FIELDS(.project = feed->position.project), "admit from %s: %s",
                  feed->position.topic, err->message);
        feed->is_paused = true;
    }
    return !err;
}

static void on_project(void *context, const struct catalog_entry *entry, const struct error *err)
{
    if (take_answer(context, err)) {
        admit_some(context, entry->project);
    }
}

static void on_readable(void *owner)
{
    struct feed *feed = owner;
    if (feed->is_asking || feed->is_paused) {
        return;
    }
    struct catalog *catalog = feed->intake->services->catalog;
    struct catalog_name name = catalog_project_name(feed->position.project);
    const struct catalog_entry *entry = catalog_peek(catalog, name);
    if (entry) {
        admit_some(feed, entry->project);
    } else {
        feed->is_asking = true;
        catalog_read(catalog, name, on_project, feed);
    }
}

static void on_admitted(void *context, const struct redis_reply *reply, const struct error *err)
{
    struct feed *feed = context;
    if (!take_answer(feed, err)) {
        return;
    }
    struct admission admission = state_admit_read(reply);
    feed->is_rewound &= admission.timestamp_ms == feed->last_timestamp_ms;
    feed->position.offset = admission.offset;
    feed->last_timestamp_ms = admission.timestamp_ms;
    feed->is_paused = admission.should_pause;
    kafka_partition_seek(feed->partition,
                         feed->is_rewound ? 0 : MAX(admission.offset - !feed->is_recognised, 0));
    on_readable(feed);
}

static void *on_assigned(void *context, struct kafka_partition *partition, const char *topic,
                         int32_t number)
{
    struct intake *intake = context;
    struct feed *feed = g_new(struct feed, 1);
    char *name = g_strdup(topic);
    *feed = (struct feed){
        intake, partition, {topic_project(name), name, .partition = number}, .is_paused = true};
    topic_strand(name, &feed->position.strand, &(struct error){0});
    g_queue_push_tail(&intake->feeds, feed);
    ask(feed, NULL, 0);
    return feed;
}

static void on_revoked(void *owner)
{
    struct feed *feed = owner;
    g_queue_remove(&feed->intake->feeds, feed);
    feed->intake = NULL;
    if (!feed->is_asking) {
        feed_free(feed);
    }
}

struct intake *intake_new(const struct worker_services *services, void (*admitting)(void *context),
                          void *context, struct error *err)
{
    const struct kafka_settings *kafka = &services->settings->kafka;
    g_autofree char *group = topic_consumer_group(kafka->prefix);
    g_autofree char *pattern = topic_pattern_of_intake(kafka->prefix);
    g_autofree struct intake *intake = g_new0(struct intake, 1);
    struct kafka_consumer_options options = {kafka,       group,      pattern, on_assigned,
                                             on_readable, on_revoked, intake};
    *intake = (struct intake){services, admitting, context, .feeds = G_QUEUE_INIT};
    intake->consumer = kafka_consumer_new(services->base, &options, err);
    return intake->consumer ? g_steal_pointer(&intake) : NULL;
}

void intake_free(struct intake *intake)
{
    if (intake) {
        kafka_consumer_free(intake->consumer);
        g_free(intake);
    }
}

static void ask_again(struct intake *intake, bool only_paused)
{
    for (GList *at = intake->feeds.head; at; at = at->next) {
        struct feed *feed = at->data;
        if (!feed->is_asking && (feed->is_paused || !only_paused)) {
            ask(feed, NULL, 0);
        }
    }
}

void intake_resume(struct intake *intake)
{
    ask_again(intake, true);
}

void intake_resync(struct intake *intake)
{
    ask_again(intake, false);
}

void intake_find_topics(struct intake *intake)
{
    kafka_consumer_refresh(intake->consumer);
}
