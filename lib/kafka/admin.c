#include "lib/kafka/admin.h"

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/kafka/client.h"

#define PATIENCE_MS 15000

/* The library's look-ups cannot be interrupted, so each is short, and is repeated. */
#define LOOK_UP_MS 2000
#define POLL_MS 100

struct kafka_admin {
    const struct kafka_settings *settings;
    const atomic_bool *is_stopping;
    rd_kafka_t *client;
};

struct kafka_admin *kafka_admin_new(const struct kafka_settings *settings,
                                    const atomic_bool *is_stopping, struct error *err)
{
    static const struct kafka_property properties[] = {
        {"enable.auto.commit", "false"},
        {"enable.auto.offset.store", "false"},
        {"enable.partition.eof", "true"},
        {"auto.offset.reset", "earliest"},       /* another process may trim what is being read */
        {"isolation.level", "read_uncommitted"}, /* or an open transaction would hide messages */
        {"fetch.wait.max.ms", "10"},
        {"max.partition.fetch.bytes", "65536"}, /* a sweep wants one message, and gets this much */
        {0},
    };
    rd_kafka_t *client =
        kafka_client_new(RD_KAFKA_CONSUMER, rd_kafka_conf_new(), settings, properties, err);
    if (!client) {
        return NULL;
    }
    struct kafka_admin *admin = g_new(struct kafka_admin, 1);
    *admin = (struct kafka_admin){settings, is_stopping, client};
    return admin;
}

void kafka_admin_drop(struct kafka_admin **admin)
{
    if (*admin) {
        kafka_client_free((*admin)->client, NULL);
        g_clear_pointer(admin, g_free);
    }
}

static bool may_wait(const struct kafka_admin *admin, int64_t since_ms)
{
    return !*admin->is_stopping && clock_boot_ms() < since_ms + PATIENCE_MS;
}

static bool should_repeat(const struct kafka_admin *admin, rd_kafka_resp_err_t code,
                          int64_t since_ms)
{
    bool may_pass = code == RD_KAFKA_RESP_ERR__TIMED_OUT || code == RD_KAFKA_RESP_ERR__TRANSPORT ||
                    code == RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION ||
                    code == RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
    if (!may_pass || !may_wait(admin, since_ms)) {
        return false;
    }
    g_usleep(POLL_MS * 1000UL);
    return true;
}

static bool check(const struct kafka_admin *admin, rd_kafka_resp_err_t code, const char *action,
                  const char *subject, struct error *err)
{
    return !code || error_set(err, ERROR_UNAVAILABLE, "Kafka at %s: %s %s: %s",
                              admin->settings->brokers, action, subject, rd_kafka_err2str(code));
}

bool kafka_admin_brokers(struct kafka_admin *admin, const char *topic, kafka_broker_visit *visit,
                         void *context, struct error *err)
{
    const rd_kafka_metadata_t *metadata;
    rd_kafka_topic_t *one = rd_kafka_topic_new(admin->client, topic, NULL);
    rd_kafka_resp_err_t code = rd_kafka_metadata(admin->client, false, one, &metadata, LOOK_UP_MS);
    g_clear_pointer(&one, rd_kafka_topic_destroy);
    if (!check(admin, code, "list", "brokers", err)) {
        return false;
    }
    for (int i = 0; i < metadata->broker_cnt; i++) {
        visit(context, metadata->brokers[i].host, metadata->brokers[i].port);
    }
    rd_kafka_metadata_destroy(metadata);
    return true;
}

static rd_kafka_topic_partition_list_t *place_new(const struct kafka_span *span, int64_t offset)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, span->topic, span->partition)->offset = offset;
    return list;
}

/* `when` is a time, or the library's name for either end. A time after all messages gives -1. */
static bool look_up(struct kafka_admin *admin, const struct kafka_span *span, int64_t when,
                    int64_t *offset, struct error *err)
{
    int64_t since_ms = clock_boot_ms();
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR__INTR;
    for (bool again = !*admin->is_stopping; again; again = should_repeat(admin, code, since_ms)) {
        rd_kafka_topic_partition_list_t *place = place_new(span, when);
        code = rd_kafka_offsets_for_times(admin->client, place, LOOK_UP_MS) ?: place->elems->err;
        *offset = place->elems->offset;
        rd_kafka_topic_partition_list_destroy(place);
    }
    return check(admin, code, "look up an offset in", span->topic, err);
}

static void span_clear(void *span)
{
    g_free(((struct kafka_span *)span)->topic);
}

static bool add_spans(struct kafka_admin *admin, const rd_kafka_metadata_topic_t *topic,
                      GArray *spans, struct error *err)
{
    for (int i = 0; i < topic->partition_cnt; i++) {
        struct kafka_span span = {.topic = topic->topic, .partition = topic->partitions[i].id};
        if (!look_up(admin, &span, RD_KAFKA_OFFSET_BEGINNING, &span.start, err) ||
            !look_up(admin, &span, RD_KAFKA_OFFSET_END, &span.end, err)) {
            return false;
        }
        if (span.start < 0 || span.end < span.start) {
            return check(admin, RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE, "measure", span.topic, err);
        }
        span.topic = g_strdup(span.topic);
        g_array_append_val(spans, span);
    }
    return check(admin, topic->err, "describe", topic->topic, err);
}

GArray *kafka_admin_list(struct kafka_admin *admin, const char *prefix, struct error *err)
{
    const rd_kafka_metadata_t *metadata;
    int64_t since_ms = clock_boot_ms();
    rd_kafka_resp_err_t code;
    do {
        code = rd_kafka_metadata(admin->client, true, NULL, &metadata, LOOK_UP_MS);
    } while (should_repeat(admin, code, since_ms));
    if (!check(admin, code, "list", "topics", err)) {
        return NULL;
    }
    GArray *spans = g_array_new(false, false, sizeof(struct kafka_span));
    g_array_set_clear_func(spans, span_clear);
    for (int i = 0; spans && i < metadata->topic_cnt; i++) {
        const rd_kafka_metadata_topic_t *topic = &metadata->topics[i];
        if (g_str_has_prefix(topic->topic, prefix) && !add_spans(admin, topic, spans, err)) {
            g_clear_pointer(&spans, g_array_unref);
        }
    }
    rd_kafka_metadata_destroy(metadata);
    return spans;
}

bool kafka_admin_offset_at(struct kafka_admin *admin, const struct kafka_span *span,
                           int64_t time_ms, int64_t *offset, struct error *err)
{
    if (!look_up(admin, span, MAX(time_ms, 0), offset, err)) {
        return false;
    }
    *offset = *offset < 0 ? span->end : MIN(*offset, span->end);
    return true;
}

/* Reads one span. Starts with its first two members set. */
struct cursor {
    struct kafka_admin *admin;
    const struct kafka_span *span;
    rd_kafka_topic_t *topic;     /* once it is fetching */
    rd_kafka_message_t *message; /* NULL at the end */
};

static void cursor_clear(struct cursor *cursor)
{
    g_clear_pointer(&cursor->message, rd_kafka_message_destroy);
    if (cursor->topic) {
        rd_kafka_consume_stop(cursor->topic, cursor->span->partition);
        rd_kafka_topic_destroy(cursor->topic);
    }
}

static rd_kafka_resp_err_t fetch(struct cursor *cursor)
{
    const struct kafka_span *span = cursor->span;
    if (!cursor->topic) {
        cursor->topic = rd_kafka_topic_new(cursor->admin->client, span->topic, NULL);
        if (!cursor->topic || rd_kafka_consume_start(cursor->topic, span->partition, span->start)) {
            return rd_kafka_last_error();
        }
    }
    for (int64_t since_ms = clock_boot_ms(); may_wait(cursor->admin, since_ms);) {
        cursor->message = rd_kafka_consume(cursor->topic, span->partition, POLL_MS);
        if (cursor->message) {
            return cursor->message->err;
        }
    }
    return RD_KAFKA_RESP_ERR__TIMED_OUT;
}

static bool cursor_next(struct cursor *cursor, struct error *err)
{
    const struct kafka_span *span = cursor->span;
    int64_t position = cursor->message ? cursor->message->offset + 1 : span->start;
    g_clear_pointer(&cursor->message, rd_kafka_message_destroy);
    if (position >= span->end) {
        return true;
    }
    rd_kafka_resp_err_t code = fetch(cursor);
    /* The last offsets may hold no messages: a transaction's marker takes one. */
    if (code == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        g_clear_pointer(&cursor->message, rd_kafka_message_destroy);
        return true;
    }
    return check(cursor->admin, code, "read", span->topic, err);
}

bool kafka_admin_first_time(struct kafka_admin *admin, const struct kafka_span *span,
                            int64_t *time_ms, struct error *err)
{
    CLEANUP(cursor_clear) struct cursor cursor = {.admin = admin, .span = span};
    if (!cursor_next(&cursor, err)) {
        return false;
    }
    *time_ms = cursor.message ? rd_kafka_message_timestamp(cursor.message, NULL) : INT64_MAX;
    return true;
}

static const char *header_of(const rd_kafka_message_t *message, const char *name)
{
    rd_kafka_headers_t *headers;
    const void *value;
    size_t size;
    bool found = !rd_kafka_message_headers(message, &headers) &&
                 !rd_kafka_header_get_last(headers, name, &value, &size);
    return found ? value : NULL;
}

bool kafka_admin_read(struct kafka_admin *admin, const struct kafka_span *span, const char *header,
                      kafka_header_visit *visit, void *context, struct error *err)
{
    CLEANUP(cursor_clear) struct cursor cursor = {.admin = admin, .span = span};
    while (cursor_next(&cursor, err)) {
        if (!cursor.message) {
            return true;
        }
        if (!visit(context, header_of(cursor.message, header), err)) {
            break;
        }
    }
    return false;
}

static rd_kafka_resp_err_t await_deletion(const struct kafka_admin *admin, rd_kafka_queue_t *queue)
{
    for (int64_t since_ms = clock_boot_ms(); may_wait(admin, since_ms);) {
        rd_kafka_event_t *answer = rd_kafka_queue_poll(queue, POLL_MS);
        if (!answer) {
            continue;
        }
        rd_kafka_resp_err_t code = rd_kafka_event_error(answer);
        if (!code) {
            code =
                rd_kafka_DeleteRecords_result_offsets(rd_kafka_event_DeleteRecords_result(answer))
                    ->elems->err;
        }
        rd_kafka_event_destroy(answer);
        return code;
    }
    return RD_KAFKA_RESP_ERR__TIMED_OUT;
}

bool kafka_admin_trim(struct kafka_admin *admin, struct kafka_span *span, int64_t offset,
                      struct error *err)
{
    /* Not only to save a request: Kafka takes -1 for "everything". */
    if (offset <= span->start) {
        return true;
    }
    rd_kafka_topic_partition_list_t *place = place_new(span, offset);
    rd_kafka_DeleteRecords_t *request = rd_kafka_DeleteRecords_new(place);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(admin->client);
    rd_kafka_DeleteRecords(admin->client, &request, 1, NULL, queue);
    rd_kafka_resp_err_t code = await_deletion(admin, queue);
    rd_kafka_queue_destroy(queue);
    rd_kafka_DeleteRecords_destroy(request);
    rd_kafka_topic_partition_list_destroy(place);
    if (!code) {
        span->start = offset;
    }
    return check(admin, code, "delete records of", span->topic, err);
}
