#include "lib/base/clock.h"
#include "lib/metrics/scrape.h"
#include "schemas/part.h"
#include "worker/claims/holdings.h"

#define MOST_PER_CLAIM 32
#define RECHECK_MS (2 * SECOND_MS)

struct borrower {
    struct size size;
    void (*done)(void *context, const struct size *loan);
    void *context;
};

/* The pump runs after the loop's other callbacks, so whatever they bring goes in one batch. */
void claims_wake(struct claims *claims)
{
    claims->may_find_work = true;
    alarm_set(claims->pump, 0);
}

void claims_hear_of_line(struct claims *claims)
{
    claims->has_rival = true;
    claims_wake(claims);
}

static void on_due(void *context)
{
    claims_wake(context);
}

static void on_run_ended(void *context)
{
    struct holding *holding = context;
    struct claims *claims = holding->claims;
    holding->ended_us = clock_boot_us();
    g_queue_unlink(&claims->running, &holding->link);
    g_queue_push_tail_link(&claims->ended, &holding->link);
    ahead_leave(holding);
    /* If the job was put off, the trouble was its own. Otherwise it may be this worker's. */
    const struct ending *ending = run_ending(holding->run);
    if (holding->has_room && ending->verdict != VERDICT_FINISHED && ending->pause_ms <= 0) {
        claims->claims_resume_ms = clock_boot_ms() + PAUSE_MS;
    }
    /* The end of a pipeline's job may release the next, so a claim travels right behind it. */
    claims->may_find_work |=
        !claims->is_drained || claims->is_claiming || job_id_is_part(ending->attempt.id);
    alarm_set(claims->pump, 0);
}

static void hold(struct claims *claims, struct claim claim)
{
    struct holding *holding = g_new0(struct holding, 1);
    holding->claims = claims;
    holding->link.data = holding;
    holding->claimed_ms = claims->claim_sent_ms;
    holding->deadline_ms = leases_deadline_ms(claims, claims->claim_sent_ms);
    holding->was_ahead = claim.is_ahead;
    holding->run = run_new(claims->services, &claim, holding->deadline_ms, on_run_ended, holding);
    g_queue_push_tail_link(&claims->running, &holding->link);
    ahead_take(holding);
    if (claims->is_draining) {
        run_abandon(holding->run, VERDICT_RETURNED, "the worker is stopping");
    }
}

static void on_claimed(void *context, const struct redis_reply *reply, const struct error *err)
{
    struct claims *claims = context;
    struct claim_reply answer = state_claim_reply(reply);
    claims->is_claiming = false;
    claims->is_drained = answer.is_drained;
    claims->must_repeat_claim = err || (claims->must_repeat_claim && answer.again_ms > 0 &&
                                        redis_count(answer.claims) == 0);
    for (size_t i = 0; i < redis_count(answer.claims); i++) {
        hold(claims, state_claim_read(redis_at(answer.claims, i)));
    }
    if (err) {
        claims->claims_resume_ms = clock_boot_ms() + PAUSE_MS;
    } else if (answer.again_ms >= 0) {
        alarm_set(claims->due, MIN(answer.again_ms, MINUTE_MS));
    }
    alarm_set(claims->pump, 0);
}

static GArray *list_elders(const struct claims *claims)
{
    GArray *elders = g_array_new(false, false, sizeof(struct elder));
    for (GList *at = claims->running.head; at; at = at->next) {
        const struct holding *holding = at->data;
        struct elder elder = {claims->claim_sent_ms - holding->claimed_ms, run_size(holding->run)};
        g_array_append_vals(elders, &elder, elder.age_ms >= ELDER_AGE_MS);
    }
    return elders;
}

static void claim_more(struct claims *claims)
{
    struct claim_request *request = &claims->request;
    request->most_jobs = MIN(MOST_PER_CLAIM, CLAIMS_MAX_RUNS - (int64_t)claims->running.length -
                                                 (int64_t)claims->ended.length);
    request->most_ahead = ahead_wanted(claims);
    bool has_use = request->most_ahead > 0 ||
                   (request->room.cpu_millis > 0 && (!claims->ahead.head || claims->has_rival));
    if (!claims->may_find_work || !has_use || claims->is_claiming || claims->is_draining ||
        request->most_jobs <= 0 || clock_boot_ms() < claims->claims_resume_ms ||
        host_disk_is_full(claims->services->host)) {
        return;
    }
    if (!claims->must_repeat_claim) {
        request->token = id_new_secret();
    }
    claims->may_find_work = claims->has_rival = false;
    claims->is_claiming = true;
    claims->claim_sent_ms = clock_boot_ms();
    g_autoptr(GArray) elders = list_elders(claims);
    request->elders = (void *)elders->data;
    request->elder_count = elders->len;
    state_claim(claims->services->state, request, on_claimed, claims);
}

void claims_lend(struct claims *claims, struct size size,
                 void (*done)(void *context, const struct size *loan), void *context)
{
    struct borrower borrower = {size, done, context};
    g_queue_push_tail(&claims->borrowers, g_memdup2(&borrower, sizeof borrower));
    alarm_set(claims->pump, 0);
}

void claims_take_back(struct claims *claims, struct size *loan)
{
    room_add(&claims->request.room, *loan, +1);
    room_add(&claims->request.all_room, *loan, +1);
    *loan = (struct size){0};
    claims->may_find_work |= !claims->is_drained || claims->is_claiming;
    alarm_set(claims->pump, 0);
}

/* A claim that is under way may fill all the room that it named. */
static void lend(struct claims *claims)
{
    struct claim_request *request = &claims->request;
    while (claims->borrowers.head && !claims->is_claiming) {
        g_autofree struct borrower *borrower = g_queue_pop_head(&claims->borrowers);
        bool fits = borrower->size.memory_bytes <= request->room.memory_bytes &&
                    borrower->size.disk_bytes <= request->room.disk_bytes;
        room_add(&request->room, borrower->size, -fits);
        room_add(&request->all_room, borrower->size, -fits);
        borrower->done(borrower->context, fits ? &borrower->size : NULL);
    }
}

static void pump(void *context)
{
    struct claims *claims = context;
    lend(claims);
    ahead_advance(claims);
    reports_send(claims);
    if (claims->must_renew_all && !claims->is_claiming) {
        leases_renew(claims);
    }
    claim_more(claims);
}

static void tick(void *context)
{
    struct claims *claims = context;
    alarm_set(claims->tick, MIN(PAUSE_MS, claims->request.lease_ms / 8));
    leases_renew(claims);
    /* With nothing ready a notice will come, and asking is only in case that is lost. */
    claims->may_find_work |=
        !claims->is_drained || clock_boot_ms() - claims->claim_sent_ms >= RECHECK_MS;
    alarm_set(claims->pump, 0);
}

static void end_grace(void *context)
{
    struct claims *claims = context;
    claims->is_out_of_grace = true;
    for (GList *at = claims->running.head; at; at = at->next) {
        run_abandon(((struct holding *)at->data)->run, VERDICT_RETURNED, "its worker was stopped");
    }
    alarm_set(claims->pump, 0);
}

static struct size room_of(const struct worker_services *services)
{
    struct size room = services->host->size;
    room.cpu_millis *= services->settings->worker.cpu_overcommit;
    return room;
}

static guint count_started(const struct claims *claims)
{
    return claims->running.length - claims->ahead.length;
}

static void put_room(struct metrics_page *page, enum metric metric, double all, double free)
{
    metrics_put(page, metric, all - free, "used");
    metrics_put(page, metric, free, "free");
}

static void put_metrics(void *context, struct metrics_page *page)
{
    const struct claims *claims = context;
    struct size whole = room_of(claims->services);
    struct size room = claims->request.room;
    metrics_put(page, METRIC_RUNNING, count_started(claims));
    put_room(page, METRIC_CPU_ROOM, (double)whole.cpu_millis / 1000,
             (double)room.cpu_millis / 1000);
    put_room(page, METRIC_MEMORY_ROOM, (double)whole.memory_bytes, (double)room.memory_bytes);
    put_room(page, METRIC_DISK_ROOM, (double)whole.disk_bytes, (double)room.disk_bytes);
    metrics_put(page, METRIC_DISK_FULL, host_disk_is_full(claims->services->host));
}

static GStrv served_queues(const struct worker_settings *settings)
{
    return settings->queues ? g_regex_split_simple("[, ]+", settings->queues, 0, 0) : NULL;
}

struct claims *claims_new(const struct worker_services *services)
{
    const struct worker_settings *settings = &services->settings->worker;
    struct size whole = services->host->size;
    struct size room = room_of(services);
    g_auto(GStrv) queues = served_queues(settings);
    g_autofree char *list = queues ? g_strjoinv(",", queues) : NULL;
    struct claims *claims = g_new(struct claims, 1);
    *claims = (struct claims){
        .services = services,
        .request = {id_new(), .queues = list ? g_strconcat(",", list, ",", NULL) : NULL,
                    .lease_ms = settings->lease_ms, .whole = whole, .room = room, .all_room = room},
        .pump = alarm_new(services->base, pump, claims),
        .tick = alarm_new(services->base, tick, claims),
        .grace = alarm_new(services->base, end_grace, claims),
        .due = alarm_new(services->base, on_due, claims),
        .patience = alarm_new(services->base, ahead_give_up, claims),
        .gap_us = 1000 * PAUSE_MS,
    };
    alarm_set(claims->tick, 0);
    run_declare_outcomes();
    scrape_attach(put_metrics, claims);
    return claims;
}

void claims_free(struct claims *claims)
{
    if (!claims) {
        return;
    }
    scrape_detach(claims);
    reports_clear(claims);
    alarm_free(claims->pump);
    alarm_free(claims->tick);
    alarm_free(claims->grace);
    alarm_free(claims->due);
    alarm_free(claims->patience);
    g_free((char *)claims->request.queues);
    g_free((char *)claims->request.run);
    g_free(claims);
}

void claims_drain(struct claims *claims, int64_t grace_ms)
{
    claims->is_draining = true;
    ahead_give_up(claims);
    alarm_set(claims->grace, grace_ms);
}

bool claims_are_settled(const struct claims *claims)
{
    return claims->is_draining && !claims->is_claiming && claims->running.length == 0 &&
           claims->ended.length == 0;
}

const char *claims_worker_id(const struct claims *claims)
{
    return claims->request.worker.text;
}

static json_t *size_document(struct size size)
{
    return json_pack("{sf sI sI}", "cpu", (double)size.cpu_millis / 1000, "memory_bytes",
                     (json_int_t)size.memory_bytes, "disk_bytes", (json_int_t)size.disk_bytes);
}

char *claims_report(const struct claims *claims)
{
    g_auto(GStrv) names = served_queues(&claims->services->settings->worker);
    json_t *queues = names ? json_array() : json_null();
    for (char **name = names; name && *name && **name; name++) {
        json_array_append_new(queues, json_string(*name));
    }
    json_t *runtimes = json_array();
    for (enum runtime each = 0; each < RUNTIME_COUNT; each++) {
        if (claims->request.whole.runtimes & RUNTIME_BIT(each)) {
            json_array_append_new(runtimes, json_string(runtime_names[each]));
        }
    }
    json_auto_t *report = json_pack(
        "{ss ss so so sb si so so so}", "id", claims_worker_id(claims), "host", g_get_host_name(),
        "queues", queues, "runtimes", runtimes, "draining", claims->is_draining, "running",
        (int)count_started(claims), "size", size_document(claims->request.whole), "room",
        size_document(claims->request.all_room), "free", size_document(claims->request.room));
    return json_dumps(report, JSON_COMPACT);
}
