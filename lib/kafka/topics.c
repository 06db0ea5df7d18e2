#include "lib/kafka/topics.h"

#include "lib/base/clock.h"

#define SETTLE_MS 10

/* For the library to report a timeout itself. Every later send waits behind this call. */
#define GRACE_MS 1000

static int remaining_ms(int64_t deadline_ms)
{
    return (int)MAX(deadline_ms - clock_boot_ms(), 1);
}

/* Also tells the producer the topic's partitions, which it would otherwise wait a second for. */
static rd_kafka_resp_err_t look_up(rd_kafka_t *client, const char *name, int64_t deadline_ms)
{
    rd_kafka_topic_t *topic = rd_kafka_topic_new(client, name, NULL);
    const rd_kafka_metadata_t *metadata = NULL;
    rd_kafka_resp_err_t code =
        rd_kafka_metadata(client, false, topic, &metadata, remaining_ms(deadline_ms));
    if (!code) {
        code = metadata->topic_cnt == 1 ? metadata->topics[0].err
                                        : RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
        rd_kafka_metadata_destroy(metadata);
    }
    rd_kafka_topic_destroy(topic);
    return code;
}

static bool read_answer(rd_kafka_event_t *answer, struct error *err)
{
    if (rd_kafka_event_error(answer)) {
        return error_set(err, ERROR_UNAVAILABLE, "%s", rd_kafka_event_error_string(answer));
    }
    size_t count;
    const rd_kafka_topic_result_t *result =
        *rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(answer), &count);
    rd_kafka_resp_err_t code = rd_kafka_topic_result_error(result);
    return !code || code == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS ||
           error_set(err, ERROR_UNAVAILABLE, "%s", rd_kafka_topic_result_error_string(result));
}

static bool create(rd_kafka_t *client, const struct kafka_settings *options, const char *name,
                   bool keep_forever, int64_t deadline_ms, struct error *err)
{
    rd_kafka_NewTopic_t *topic = rd_kafka_NewTopic_new(name, (int)options->partitions,
                                                       (int)options->replicas ?: -1, NULL, 0);
    rd_kafka_NewTopic_set_config(topic, "max.message.bytes", "4194304");
    if (keep_forever) {
        rd_kafka_NewTopic_set_config(topic, "retention.ms", "-1");
        rd_kafka_NewTopic_set_config(topic, "retention.bytes", "-1");
        rd_kafka_NewTopic_set_config(topic, "cleanup.policy", "delete");
    }
    rd_kafka_AdminOptions_t *request =
        rd_kafka_AdminOptions_new(client, RD_KAFKA_ADMIN_OP_CREATETOPICS);
    rd_kafka_AdminOptions_set_request_timeout(request, remaining_ms(deadline_ms), NULL, 0);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client);
    rd_kafka_CreateTopics(client, &topic, 1, request, queue);
    rd_kafka_event_t *answer = rd_kafka_queue_poll(queue, remaining_ms(deadline_ms) + GRACE_MS);
    bool made = answer ? read_answer(answer, err) : error_set(err, ERROR_UNAVAILABLE, "no answer");
    rd_kafka_event_destroy(answer);
    rd_kafka_queue_destroy(queue);
    rd_kafka_AdminOptions_destroy(request);
    rd_kafka_NewTopic_destroy(topic);
    return made;
}

bool kafka_topic_ensure(rd_kafka_t *client, const struct kafka_settings *options, const char *name,
                        bool keep_forever, int64_t deadline_ms, struct error *err)
{
    rd_kafka_resp_err_t code = look_up(client, name, deadline_ms);
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) {
        if (!create(client, options, name, keep_forever, deadline_ms, err)) {
            return error_wrap(err, "Kafka at %s: make topic %s", options->brokers, name);
        }
        /* Brokers hear of a new topic a moment after the controller has made it. */
        while ((code = look_up(client, name, deadline_ms)) && clock_boot_ms() < deadline_ms) {
            g_usleep(SETTLE_MS * 1000UL);
        }
    }
    /* A listener that wants TLS or SASL hangs up on a client without them, and gives no cause. */
    bool is_unheard = code == RD_KAFKA_RESP_ERR__TRANSPORT || code == RD_KAFKA_RESP_ERR__TIMED_OUT;
    return !code || error_set(err, ERROR_UNAVAILABLE, "Kafka at %s: topic %s: %s%s",
                              options->brokers, name, rd_kafka_err2str(code),
                              is_unheard ? " (if it is up, check kafka.tls and kafka.sasl)" : "");
}
