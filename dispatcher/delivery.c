#include "dispatcher/delivery.h"

#include <inttypes.h>

#include "state/topics.h"

struct delivery {
    struct services *services;
    struct submissions all;
    enum reservation *reservations;
    size_t position; /* of the share that Redis is working on */
    struct kafka_message *messages;
    size_t message_count;
    struct error refusal;
    size_t at_fault;
    delivery_done *done;
    void *context;
};

static void conclude(struct delivery *delivery, const struct error *err)
{
    struct delivery_report report = {err, delivery->at_fault, 0};
    for (size_t i = 0; i < delivery->all.count; i++) {
        report.new_jobs += delivery->reservations[i] != RESERVATION_KNOWN;
    }
    delivery->done(delivery->context, &report);
    for (size_t i = 0; i < delivery->message_count; i++) {
        g_free((char *)delivery->messages[i].topic);
        g_free((char *)delivery->messages[i].headers[2].value);
        g_free((char *)delivery->messages[i].headers[3].value);
        g_free((char *)delivery->messages[i].headers[4].value);
    }
    g_free(delivery->messages);
    g_free(delivery->reservations);
    g_free(delivery);
}

/* One call's worth, so that a large batch takes turns with the rest of Redis's work. */
static struct submissions share(const struct delivery *delivery)
{
    struct submissions some = delivery->all;
    some.jobs += delivery->position;
    some.count = MIN(SUBMISSIONS_PER_CALL, some.count - delivery->position);
    return some;
}

/* False after the last share. */
static bool next_share(struct delivery *delivery)
{
    delivery->position += SUBMISSIONS_PER_CALL;
    return delivery->position < delivery->all.count;
}

static void settle(struct delivery *delivery);

static void on_settled(void *context, const struct redis_reply *reply, const struct error *err)
{
    (void)reply;
    if (!err && next_share(context)) {
        settle(context);
    } else {
        conclude(context, err);
    }
}

static void settle(struct delivery *delivery)
{
    struct services *services = delivery->services;
    (services->producer ? state_confirm : state_admit_directly)(services->state, share(delivery),
                                                                on_settled, delivery);
}

static void on_sent(void *context, const struct error *err)
{
    /* The reservations stay, since some of the jobs may have arrived. The others expire. */
    if (err) {
        conclude(context, err);
    } else {
        settle(context);
    }
}

/* Owns its topic and the values of its last three headers. */
static struct kafka_message message_of(const char *prefix, const struct submissions *all,
                                       const struct submission *job)
{
    char *generation = job->generation > 0 ? g_strdup_printf("%" PRId64, job->generation) : NULL;
    char *digest =
        g_base64_encode(g_bytes_get_data(job->digest, NULL), g_bytes_get_size(job->digest));

    return (struct kafka_message){
        .topic = topic_of_jobs(prefix, all->project, job->queue, job->priority),
        .keep_forever = true,
        .key = job->id,
        .value = job->document,
        .headers = {{HEADER_FORMAT, MESSAGE_FORMAT},
                    {HEADER_BATCH, all->batch},
                    {HEADER_GENERATION, generation},
                    {HEADER_DIGEST, digest},
                    {HEADER_TEMPLATE, submission_pins(job)}},
        .trace = job->trace,
    };
}

static void send_all(struct delivery *delivery)
{
    struct services *services = delivery->services;
    const struct submissions *all = &delivery->all;
    delivery->position = 0;
    delivery->messages = g_new(struct kafka_message, all->count);
    for (size_t i = 0; services->producer && i < all->count; i++) {
        const struct submission *job = &all->jobs[i];
        if (delivery->reservations[i] != RESERVATION_KNOWN) {
            delivery->messages[delivery->message_count++] =
                message_of(services->settings->kafka.prefix, all, job);
        }
    }
    if (delivery->message_count > 0) {
        kafka_send(services->producer, delivery->messages, delivery->message_count, on_sent,
                   delivery);
    } else {
        settle(delivery);
    }
}

/* Goes back through the shares that were reserved. What a failure leaves behind expires. */
static void withdraw(void *context, const struct redis_reply *reply, const struct error *err)
{
    (void)reply;
    struct delivery *delivery = context;
    if (err || delivery->position == 0) {
        conclude(delivery, &delivery->refusal);
        return;
    }
    delivery->position -= SUBMISSIONS_PER_CALL;
    state_withdraw(delivery->services->state, share(delivery),
                   delivery->reservations + delivery->position, withdraw, delivery);
}

static void on_reserved(void *context, const struct redis_reply *reply, const struct error *err)
{
    struct delivery *delivery = context;
    if (err) {
        conclude(delivery, err);
    } else if (!state_reserve_read(reply, share(delivery),
                                   delivery->reservations + delivery->position, &delivery->at_fault,
                                   &delivery->refusal)) {
        delivery->at_fault += delivery->position;
        withdraw(delivery, NULL, NULL);
    } else if (next_share(delivery)) {
        state_reserve(delivery->services->state, share(delivery), on_reserved, delivery);
    } else {
        send_all(delivery);
    }
}

void delivery_start(struct services *services, struct submissions all, delivery_done *done,
                    void *context)
{
    struct delivery *delivery = g_new(struct delivery, 1);
    *delivery = (struct delivery){
        .services = services,
        .all = all,
        .reservations = g_new0(enum reservation, all.count),
        .done = done,
        .context = context,
    };
    if (all.jobs->generation > 0) {
        send_all(delivery);
    } else {
        state_reserve(services->state, share(delivery), on_reserved, delivery);
    }
}
