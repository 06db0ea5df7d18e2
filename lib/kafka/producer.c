#include "lib/kafka/producer.h"

#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/id.h"
#include "lib/base/log.h"
#include "lib/kafka/client.h"
#include "lib/kafka/security.h"
#include "lib/kafka/topics.h"
#include "lib/loop/alarm.h"
#include "lib/metrics/metrics.h"
#include "lib/pool/pool.h"
#include "schemas/trace.h"

/* The library repeats a failure that lasts every 30 seconds. */
#define REFUSAL_MS 45000

/* By now the library should have reported a timeout itself. */
#define OVERDUE_MS (KAFKA_SEND_MS + 2000)

static const struct kafka_property properties[] = {
    {"enable.idempotence", "true"}, /* implies acks=all */
    {"compression.type", "lz4"},    /* zstd takes a millisecond to set up, for every request */
    {"linger.ms", "0"},
    {"batch.num.messages", "1000"}, /* a worker holds a batch whole */
    {"sticky.partitioning.linger.ms", "0"},
    {"message.timeout.ms", G_STRINGIFY(KAFKA_SEND_MS)},
    {"queue.buffering.max.messages", "1000000"},
    {"queue.buffering.max.kbytes", "131072"},
    /* A topic that the broker made by itself would delete old jobs. */
    {"allow.auto.create.topics", "false"},
    {0},
};

struct kafka_producer {
    struct event_base *base;
    struct kafka_settings options;
    rd_kafka_t *client;
    struct kafka_bell *bell;
    struct pool *admin;
    GHashTable *topics; /* the names of those known to exist */
    size_t sends;       /* under way */
    GSList *abandoned;  /* sends that were given up, which the client still points to */
    bool stopping;
    bool has_worked;
    struct error refusal; /* why the brokers cannot be used; its kind is 0 if that is not known */
    int64_t refused_ms;
};

struct send {
    struct kafka_producer *producer;
    const struct kafka_message *messages;
    size_t count;
    kafka_sent *done;
    void *context;
    int64_t began_us, deadline_ms;
    size_t checked; /* messages whose topic is known */
    size_t pending; /* messages that Kafka has not answered */
    struct alarm *overdue;
    bool is_abandoned;
    struct error err;
};

static enum error_kind recent_refusal(const struct kafka_producer *producer)
{
    return clock_boot_ms() - producer->refused_ms < REFUSAL_MS ? producer->refusal.kind : 0;
}

/* To a send, a refused certificate or password looks like a broker that does not answer. */
static void on_error(rd_kafka_t *client, int code, const char *reason, void *context)
{
    (void)client, (void)code;
    struct kafka_producer *producer = context;
    struct error refusal;
    if (kafka_explain(&producer->options, reason, &refusal) &&
        (refusal.kind == ERROR_SYSTEM || recent_refusal(producer) != ERROR_SYSTEM)) {
        log_warning("%s", refusal.message);
        producer->refusal = refusal;
        producer->refused_ms = clock_boot_ms();
    }
}

static void name_cause(struct kafka_producer *producer, struct error *err)
{
    if (!err->kind) {
        producer->has_worked = true;
        producer->refusal.kind = 0;
    } else if (recent_refusal(producer) && !producer->stopping) {
        *err = producer->refusal;
        /* Settings that have worked are not wrong: the brokers have changed, and may again. */
        err->kind = producer->has_worked ? ERROR_UNAVAILABLE : err->kind;
    }
}

static void report(struct send *send)
{
    g_clear_pointer(&send->overdue, alarm_free);
    name_cause(send->producer, &send->err);
    send->producer->sends--;
    metrics_add_call("kafka", send->began_us, send->err.kind != 0);
    send->done(send->context, send->err.kind ? &send->err : NULL);
}

static void conclude(void *send)
{
    report(send);
    g_free(send);
}

/* Around a broker's restart, the library can hold messages and never report on them. */
static void abandon(void *context)
{
    struct send *send = context;
    struct kafka_producer *producer = send->producer;
    error_record(&send->err, ERROR_UNAVAILABLE, "Kafka at %s: no word of %zu messages",
                 producer->options.brokers, send->pending);
    send->is_abandoned = true;
    producer->abandoned = g_slist_prepend(producer->abandoned, send);
    report(send);
}

static void note_failure(struct send *send, const char *topic, rd_kafka_resp_err_t code)
{
    error_record(&send->err, ERROR_UNAVAILABLE, "Kafka at %s: topic %s: %s",
                 send->producer->options.brokers, topic, rd_kafka_err2str(code));
    /* It may have been deleted. */
    g_hash_table_remove(send->producer->topics, topic);
}

static void on_delivery(rd_kafka_t *client, const rd_kafka_message_t *message, void *context)
{
    (void)client, (void)context;
    struct send *send = message->_private;
    if (send->is_abandoned) {
        return;
    }
    if (message->err) {
        note_failure(send, rd_kafka_topic_name(message->rkt), message->err);
    }
    if (--send->pending == 0) {
        conclude(send);
    }
}

/* Each partition costs a request, so the ids that were made up in one millisecond share one. */
static int32_t choose_partition(const rd_kafka_topic_t *topic, const void *key, size_t size,
                                int32_t count, void *of_topic, void *of_message)
{
    size_t telling = id_has_form(key, size) ? ID_TIME_DIGITS : size;
    return rd_kafka_msg_partitioner_consistent_random(topic, key, telling, count, of_topic,
                                                      of_message);
}

static rd_kafka_t *open_client(struct kafka_producer *producer, struct error *err)
{
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_topic_conf_t *of_topics = rd_kafka_topic_conf_new();
    rd_kafka_topic_conf_set_partitioner_cb(of_topics, choose_partition);
    rd_kafka_conf_set_default_topic_conf(conf, of_topics);
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    rd_kafka_conf_set_error_cb(conf, on_error);
    rd_kafka_conf_set_opaque(conf, producer);
    rd_kafka_t *client =
        kafka_client_new(RD_KAFKA_PRODUCER, conf, &producer->options, properties, err);
    if (client) {
        rd_kafka_queue_t *queue = rd_kafka_queue_get_main(client);
        kafka_bell_attach(producer->bell, queue);
        rd_kafka_queue_destroy(queue);
    }
    return client;
}

static void on_bell(void *context)
{
    struct kafka_producer *producer = context;
    while (rd_kafka_poll(producer->client, 0) > 0) {
    }
}

/* An idempotent producer that has lost track of its sequence refuses all further work. */
static void replace_if_broken(struct kafka_producer *producer)
{
    if (producer->sends > 0 ||
        (!producer->abandoned && !rd_kafka_fatal_error(producer->client, NULL, 0))) {
        return;
    }
    rd_kafka_t *fresh = open_client(producer, &(struct error){0});
    if (fresh) {
        kafka_client_free(producer->client, NULL);
        g_clear_slist(&producer->abandoned, g_free);
        producer->client = fresh;
        g_hash_table_remove_all(producer->topics);
    }
}

static void add_header(rd_kafka_headers_t *headers, struct kafka_header header)
{
    if (header.value) {
        rd_kafka_header_add(headers, header.name, -1, header.value, -1);
    }
}

static void produce(struct send *send, const struct kafka_message *message)
{
    rd_kafka_headers_t *headers = rd_kafka_headers_new(G_N_ELEMENTS(message->headers));
    for (size_t i = 0; i < G_N_ELEMENTS(message->headers); i++) {
        add_header(headers, message->headers[i]);
    }
    struct trace_parts trace = trace_split(message->trace);
    add_header(headers, (struct kafka_header){TRACEPARENT, *trace.parent ? trace.parent : NULL});
    add_header(headers, (struct kafka_header){TRACESTATE, *trace.state ? trace.state : NULL});
    size_t size;
    void *value = (void *)g_bytes_get_data(message->value, &size);
    rd_kafka_resp_err_t code =
        rd_kafka_producev(send->producer->client, RD_KAFKA_V_TOPIC(message->topic),
                          RD_KAFKA_V_KEY(message->key, message->key ? strlen(message->key) : 0),
                          RD_KAFKA_V_VALUE(value, size), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
                          RD_KAFKA_V_TIMESTAMP(message->timestamp_ms), RD_KAFKA_V_HEADERS(headers),
                          RD_KAFKA_V_OPAQUE(send), RD_KAFKA_V_END);
    if (code) {
        rd_kafka_headers_destroy(headers);
        note_failure(send, message->topic, code);
    } else {
        send->pending++;
    }
}

static void ensure_topic(void *context)
{
    struct send *send = context;
    const struct kafka_message *message = &send->messages[send->checked];
    kafka_topic_ensure(send->producer->client, &send->producer->options, message->topic,
                       message->keep_forever, send->deadline_ms, &send->err);
}

static void do_nothing(void *context)
{
    (void)context;
}

static void advance(struct send *send);

static void on_topic_ensured(void *context)
{
    struct send *send = context;
    if (!send->err.kind) {
        g_hash_table_add(send->producer->topics, g_strdup(send->messages[send->checked].topic));
    }
    advance(send);
}

static void advance(struct send *send)
{
    struct kafka_producer *producer = send->producer;
    if (producer->stopping) {
        error_record(&send->err, ERROR_UNAVAILABLE, "mayfly is stopping");
    }
    /* Such a client stays stuck, and can be replaced only when no send is under way. */
    if (producer->abandoned) {
        error_record(&send->err, ERROR_UNAVAILABLE, "Kafka at %s: the client is being replaced",
                     producer->options.brokers);
    }
    for (; !send->err.kind && send->checked < send->count; send->checked++) {
        if (!g_hash_table_contains(producer->topics, send->messages[send->checked].topic)) {
            pool_run(producer->admin, ensure_topic, on_topic_ensured, send);
            return;
        }
    }
    for (size_t i = 0; !send->err.kind && i < send->count; i++) {
        if (send->messages[i].value) {
            produce(send, &send->messages[i]);
        }
    }
    if (send->pending == 0) {
        pool_run(producer->admin, do_nothing, conclude, send);
    } else {
        send->overdue = alarm_new(producer->base, abandon, send);
        alarm_set(send->overdue, OVERDUE_MS);
    }
}

void kafka_send(struct kafka_producer *producer, const struct kafka_message *messages, size_t count,
                kafka_sent *done, void *context)
{
    replace_if_broken(producer);
    producer->sends++;
    struct send *send = g_new(struct send, 1);
    *send = (struct send){producer,
                          messages,
                          count,
                          done,
                          context,
                          clock_boot_us(),
                          .deadline_ms = clock_boot_ms() + KAFKA_SEND_MS / 2};
    advance(send);
}

bool kafka_is_clear(const struct kafka_producer *producer, const char *topic)
{
    return producer->sends == 0 && !producer->abandoned &&
           g_hash_table_contains(producer->topics, topic);
}

struct kafka_producer *kafka_producer_new(struct event_base *base,
                                          const struct kafka_settings *options, struct error *err)
{
    struct kafka_producer *producer = g_new0(struct kafka_producer, 1);
    producer->base = base;
    producer->options = *options;
    producer->topics = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    producer->admin = pool_new(base, 1, err);
    producer->bell = producer->admin ? kafka_bell_new(base, on_bell, producer, err) : NULL;
    producer->client = producer->bell ? open_client(producer, err) : NULL;
    if (!producer->client) {
        g_clear_pointer(&producer, kafka_producer_free);
    }
    return producer;
}

void kafka_producer_free(struct kafka_producer *producer)
{
    if (!producer) {
        return;
    }
    producer->stopping = true;
    if (producer->client) {
        rd_kafka_purge(producer->client, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
        rd_kafka_flush(producer->client, KAFKA_SEND_MS);
    }
    pool_free(producer->admin);
    kafka_client_free(producer->client, producer->bell);
    g_slist_free_full(producer->abandoned, g_free);
    g_hash_table_unref(producer->topics);
    g_free(producer);
}
