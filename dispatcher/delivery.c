#include "dispatcher/delivery.h"

#include <inttypes.h>

#include "state/topics.h"

struct delivery {
    struct services *services;
    struct submissions all;

    size_t position; /* of the share that Redis is working on */
    struct kafka_message *messages;
    size_t message_count;
    GStringChunk *texts; /* of the messages */
    struct error refusal;
    size_t at_fault;
    delivery_done *done;
    void *context;
};

static void conclude(struct delivery *delivery, const struct error *err)
{
    struct delivery_report report = {err, err == &delivery->refusal, delivery->at_fault, 0};
    for (size_t i = 0; i < delivery->all.count; i++) {
        report.new_jobs += delivery->all.jobs[i].reservation != RESERVATION_KNOWN;
    }
    delivery->done(delivery->context, &report);
    g_clear_pointer(&delivery->texts, g_string_chunk_free);
    g_free(delivery->messages);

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
    static const struct error not_taken = {
        ERROR_UNAVAILABLE, .message = "the project is gone, or no worker has joined the fleet yet"};
    struct delivery *delivery = context;
    if (!err && !delivery->services->producer && state_admit_read(reply).offset == 0) {
        conclude(delivery, &not_taken);
    } else if (!err && next_share(delivery)) {
        settle(delivery);
    } else {
        conclude(delivery, err);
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

/* Frees `text`, which may be NULL, and gives a copy that lasts as long as the messages. */
static const char *keep(struct delivery *delivery, char *text)
{
    const char *copy = text ? g_string_chunk_insert(delivery->texts, text) : NULL;
    g_free(text);
    return copy;
}

static void add_message(struct delivery *delivery, const struct submission *job)
{
    const struct submissions *all = &delivery->all;
    struct kafka_message *message = &delivery->messages[delivery->message_count++];
    bool follows_its_like = job > all->jobs && job[-1].reservation != RESERVATION_KNOWN &&
                            job[-1].priority == job->priority &&
                            g_str_equal(job[-1].queue, job->queue);
    char *generation = job->generation > 0 ? g_strdup_printf("%" PRId64, job->generation) : NULL;
    char *digest =
        g_base64_encode(g_bytes_get_data(job->digest, NULL), g_bytes_get_size(job->digest));
    *message = (struct kafka_message){
        .topic = follows_its_like
                     ? message[-1].topic
                     : keep(delivery, topic_of_jobs(delivery->services->settings->kafka.prefix,
                                                    all->project, job->queue, job->priority)),
        .keep_forever = true,
        .key = job->id,
        .value = job->document,
        .headers = {{HEADER_FORMAT, MESSAGE_FORMAT},
                    {HEADER_BATCH, all->batch},
                    {HEADER_GENERATION, keep(delivery, generation)},
                    {HEADER_DIGEST, keep(delivery, digest)},
                    {HEADER_TEMPLATE, keep(delivery, submission_pins(job))}},
        .trace = job->trace,
        .timestamp_ms = job->accepted_ms,
    };
}

static void send_all(struct delivery *delivery)
{
    struct services *services = delivery->services;
    const struct submissions *all = &delivery->all;
    delivery->position = 0;
    delivery->messages = g_new(struct kafka_message, all->count);
    delivery->texts = g_string_chunk_new(1000);
    for (size_t i = 0; services->producer && i < all->count; i++) {
        if (all->jobs[i].reservation != RESERVATION_KNOWN) {
            add_message(delivery, &all->jobs[i]);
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
    state_withdraw(delivery->services->state, share(delivery), withdraw, delivery);
}

static void on_reserved(void *context, const struct redis_reply *reply, const struct error *err)
{
    struct delivery *delivery = context;
    if (err) {
        conclude(delivery, err);
    } else if (!state_reserve_read(reply, share(delivery), &delivery->at_fault,
                                   &delivery->refusal)) {
        delivery->at_fault += delivery->position;
        withdraw(delivery, NULL, NULL);
    } else if (next_share(delivery)) {
        state_reserve(delivery->services->state, share(delivery), on_reserved, delivery);
    } else {
        send_all(delivery);
    }
}

/* Kafka is much of a short job's time. While it fails, no job is to run whose submit will. */
static bool deserves_head_start(const struct services *services, const struct submissions *all)
{
    const struct submission *job = all->jobs;
    if (!services->producer || all->count > 1 || !job->is_awaited) {
        return false;
    }
    g_autofree char *topic =
        topic_of_jobs(services->settings->kafka.prefix, all->project, job->queue, job->priority);
    return kafka_is_clear(services->producer, topic);
}

void delivery_start(struct services *services, struct submissions all, delivery_done *done,
                    void *context)
{
    all.jobs->has_head_start = deserves_head_start(services, &all);
    struct delivery *delivery = g_new(struct delivery, 1);
    *delivery = (struct delivery){
        .services = services,
        .all = all,

        .done = done,
        .context = context,
    };
    if (all.jobs->generation > 0) {
        send_all(delivery);
    } else {
        state_reserve(services->state, share(delivery), on_reserved, delivery);
    }
}
