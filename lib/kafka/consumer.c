#include "lib/kafka/consumer.h"

#include <glib.h>

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/kafka/client.h"
#include "lib/pool/pool.h"

#define POLL_MS 1000
#define REFRESH_MS 2000
#define CLOSE_MS 3000

struct kafka_partition {
    rd_kafka_queue_t *queue;
    rd_kafka_topic_t *topic;
    int32_t number;
    void *owner;
    rd_kafka_message_t *last;
    /* The library cannot seek until fetching has begun, which the first record proves. */
    bool fetching;
    int64_t position;
};

struct kafka_consumer {
    struct kafka_consumer_options options;
    rd_kafka_t *client;
    struct kafka_bell *bell;
    struct event *timer;
    struct pool *admin;
    GPtrArray *partitions;
    GHashTable *known_topics; /* the names of those in earlier assignments */
};

/*
 * The library's look-up of the beginning often comes before it has connected a new topic to its
 * broker, and is then repeated half a second later. An offset that was trimmed away is reset.
 */
static int64_t beginning_of(const struct kafka_consumer *consumer, const char *topic)
{
    return g_hash_table_contains(consumer->known_topics, topic) ? RD_KAFKA_OFFSET_BEGINNING : 0;
}

static void assign(struct kafka_consumer *consumer, rd_kafka_topic_partition_list_t *list)
{
    for (int i = 0; i < list->cnt; i++) {
        rd_kafka_topic_partition_t *item = &list->elems[i];
        item->offset = beginning_of(consumer, item->topic);
        struct kafka_partition *partition = g_new0(struct kafka_partition, 1);
        partition->topic = rd_kafka_topic_new(consumer->client, item->topic, NULL);
        partition->number = item->partition;
        partition->queue =
            rd_kafka_queue_get_partition(consumer->client, item->topic, item->partition);
        /* Before the assignment, or records would go to the group's shared queue. */
        rd_kafka_queue_forward(partition->queue, NULL);
        kafka_bell_attach(consumer->bell, partition->queue);
        partition->owner = consumer->options.assigned(consumer->options.context, partition,
                                                      item->topic, item->partition);
        g_ptr_array_add(consumer->partitions, partition);
    }
    rd_kafka_assign(consumer->client, list);
    for (int i = 0; i < list->cnt; i++) {
        g_hash_table_add(consumer->known_topics, g_strdup(list->elems[i].topic));
    }
}

static void revoke_all(struct kafka_consumer *consumer)
{
    for (guint i = 0; i < consumer->partitions->len; i++) {
        struct kafka_partition *partition = consumer->partitions->pdata[i];
        consumer->options.revoked(partition->owner);
        g_clear_pointer(&partition->last, rd_kafka_message_destroy);
        rd_kafka_queue_destroy(partition->queue);
        rd_kafka_topic_destroy(partition->topic);
    }
    g_ptr_array_set_size(consumer->partitions, 0);
}

static void on_rebalance(rd_kafka_t *client, rd_kafka_resp_err_t code,
                         rd_kafka_topic_partition_list_t *list, void *context)
{
    revoke_all(context);
    if (code == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS) {
        assign(context, list);
    } else {
        rd_kafka_assign(client, NULL);
    }
}

static void report(const rd_kafka_message_t *message)
{
    /* That no topic matches is normal until the first job. */
    bool expected = message->err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    log_write(expected ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING, "Kafka: %s",
              rd_kafka_message_errstr(message));
}

static void on_bell(void *context)
{
    struct kafka_consumer *consumer = context;
    rd_kafka_message_t *message;
    while ((message = rd_kafka_consumer_poll(consumer->client, 0))) {
        report(message);
        rd_kafka_message_destroy(message);
    }
    for (guint i = 0; i < consumer->partitions->len; i++) {
        struct kafka_partition *partition = consumer->partitions->pdata[i];
        consumer->options.readable(partition->owner);
    }
}

/* A member that does not poll is put out of its group. */
static void on_timer(int fd, short what, void *context)
{
    (void)fd, (void)what;
    on_bell(context);
}

static bool open_client(struct kafka_consumer *consumer, struct error *err)
{
    const struct kafka_property properties[] = {
        {"group.id", consumer->options.group},
        {"enable.auto.commit", "false"},
        {"enable.auto.offset.store", "false"},
        {"auto.offset.reset", "earliest"},
        {"partition.assignment.strategy", "roundrobin"},
        {"session.timeout.ms", "6000"},
        {"heartbeat.interval.ms", "250"},
        {"topic.metadata.refresh.interval.ms", "3000"},
        {"fetch.wait.max.ms", "100"}, /* a seek waits for the fetch that is under way */
        {"fetch.error.backoff.ms", "100"},
        /* For each partition. A full queue stops fetching for a second, which this many outlast. */
        {"queued.min.messages", "2500"},
        {"queued.max.messages.kbytes", "4096"},
        {"max.partition.fetch.bytes", "65536"}, /* a larger batch still comes, alone */
        {0},
    };
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_rebalance_cb(conf, on_rebalance);
    rd_kafka_conf_set_opaque(conf, consumer);
    consumer->client =
        kafka_client_new(RD_KAFKA_CONSUMER, conf, consumer->options.settings, properties, err);
    if (!consumer->client) {
        return false;
    }
    rd_kafka_poll_set_consumer(consumer->client);
    rd_kafka_queue_t *queue = rd_kafka_queue_get_consumer(consumer->client);
    kafka_bell_attach(consumer->bell, queue);
    rd_kafka_queue_destroy(queue);

    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(topics, consumer->options.pattern, RD_KAFKA_PARTITION_UA);
    rd_kafka_resp_err_t code = rd_kafka_subscribe(consumer->client, topics);
    rd_kafka_topic_partition_list_destroy(topics);
    return !code || error_set(err, ERROR_SYSTEM, "Kafka: subscribe: %s", rd_kafka_err2str(code));
}

struct kafka_consumer *kafka_consumer_new(struct event_base *base,
                                          const struct kafka_consumer_options *options,
                                          struct error *err)
{
    struct kafka_consumer *consumer = g_new0(struct kafka_consumer, 1);
    consumer->options = *options;
    consumer->partitions = g_ptr_array_new_with_free_func(g_free);
    consumer->known_topics = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    consumer->timer = event_new(base, -1, EV_PERSIST, on_timer, consumer);
    struct timeval interval = clock_interval(POLL_MS);
    evtimer_add(consumer->timer, &interval);
    consumer->admin = pool_new(base, 1, err);
    consumer->bell = consumer->admin ? kafka_bell_new(base, on_bell, consumer, err) : NULL;
    if (!consumer->bell || !open_client(consumer, err)) {
        g_clear_pointer(&consumer, kafka_consumer_free);
    }
    return consumer;
}

/* Leaving hands the partitions over at once. */
static void leave_group(struct kafka_consumer *consumer)
{
    rd_kafka_queue_t *queue = rd_kafka_queue_get_consumer(consumer->client);
    rd_kafka_error_destroy(rd_kafka_consumer_close_queue(consumer->client, queue));
    int64_t deadline_ms = clock_boot_ms() + CLOSE_MS;
    while (!rd_kafka_consumer_closed(consumer->client) && clock_boot_ms() < deadline_ms) {
        rd_kafka_queue_poll_callback(queue, 10);
    }
    rd_kafka_queue_destroy(queue);
    revoke_all(consumer);
}

void kafka_consumer_free(struct kafka_consumer *consumer)
{
    if (!consumer) {
        return;
    }
    pool_free(consumer->admin);
    if (consumer->client) {
        leave_group(consumer);
    }
    kafka_client_free(consumer->client, consumer->bell);
    event_free(consumer->timer);
    g_ptr_array_unref(consumer->partitions);
    g_hash_table_unref(consumer->known_topics);
    g_free(consumer);
}

/* The library matches the group's pattern against any full list of topics that it sees. */
static void list_topics(void *client)
{
    const rd_kafka_metadata_t *metadata;
    if (!rd_kafka_metadata(client, true, NULL, &metadata, REFRESH_MS)) {
        rd_kafka_metadata_destroy(metadata);
    }
}

void kafka_consumer_refresh(struct kafka_consumer *consumer)
{
    if (pool_pending(consumer->admin) < 2) {
        pool_run(consumer->admin, list_topics, NULL, consumer->client);
    }
}

void kafka_partition_seek(struct kafka_partition *partition, int64_t offset)
{
    if (partition->fetching && offset != partition->position) {
        rd_kafka_seek(partition->topic, partition->number, offset, 0);
    }
    partition->position = offset;
}

bool kafka_partition_read(struct kafka_partition *partition, struct kafka_record *record)
{
    for (;;) {
        g_clear_pointer(&partition->last, rd_kafka_message_destroy);
        rd_kafka_message_t *message = partition->last = rd_kafka_consume_queue(partition->queue, 0);
        if (!message) {
            return false;
        }
        if (message->err) {
            report(message);
            continue;
        }
        bool early = !partition->fetching && message->offset < partition->position;
        partition->fetching = true;
        if (early) {
            rd_kafka_seek(partition->topic, partition->number, partition->position, 0);
            continue;
        }
        partition->position = message->offset + 1;
        *record = (struct kafka_record){message->offset, rd_kafka_message_timestamp(message, NULL),
                                        message->payload, message->len};
        return true;
    }
}

const char *kafka_partition_header(struct kafka_partition *partition, const char *name)
{
    rd_kafka_headers_t *headers;
    const void *value;
    size_t size;
    bool found = !rd_kafka_message_headers(partition->last, &headers) &&
                 !rd_kafka_header_get_last(headers, name, &value, &size);
    return found ? value : NULL;
}
