#include "worker/claims.h"

#include "lib/base/clock.h"
#include "lib/loop/alarm.h"
#include "worker/run/run.h"

#define MOST_PER_CLAIM 32
#define MOST_PER_FINISH 32

/* After Redis or this worker has failed, so that neither is tried in a tight loop. */
#define PAUSE_MS SECOND_MS

/* A job that this worker holds the lease of. */
struct holding {
    struct claims *claims;
    struct run *run;
    GList link; /* in `running`, and then in `ended` */
    int64_t claimed_ms, deadline_ms;
    bool is_renewing;
};

struct claims {
    const struct worker_services *services;
    struct layers *layers;
    struct claim_request request;
    GQueue running, ended;
    struct alarm *pump, *tick, *grace;

    bool may_find_work;
    bool must_repeat_claim; /* its reply was lost */
    bool is_claiming, is_renewing;
    size_t finishing; /* how many of `ended` are on their way to Redis */
    int64_t claim_sent_ms, renewal_sent_ms;
    int64_t claims_resume_ms, finishes_resume_ms;
    bool is_draining, is_out_of_grace;
};

static void change_room(struct claims *claims, const struct run *run, int sign)
{
    struct size size = run_size(run);
    claims->request.room.cpu_millis += sign * size.cpu_millis;
    claims->request.room.memory_bytes += sign * size.memory_bytes;
    claims->request.room.disk_bytes += sign * size.disk_bytes;
}

static void forget_first_ended(struct claims *claims)
{
    struct holding *holding = g_queue_pop_head_link(&claims->ended)->data;
    run_free(holding->run);
    g_free(holding);
}

/* The pump runs after the loop's other callbacks, so whatever they bring goes in one batch. */
void claims_wake(struct claims *claims)
{
    claims->may_find_work = true;
    alarm_set(claims->pump, 0);
}

static void on_run_ended(void *context)
{
    struct holding *holding = context;
    struct claims *claims = holding->claims;
    g_queue_unlink(&claims->running, &holding->link);
    g_queue_push_tail_link(&claims->ended, &holding->link);
    change_room(claims, holding->run, +1);
    if (run_ending(holding->run)->verdict == VERDICT_UNSTARTED) {
        claims->claims_resume_ms = clock_boot_ms() + PAUSE_MS;
    }
    claims_wake(claims);
}

static void hold(struct claims *claims, struct claim claim)
{
    struct holding *holding = g_new0(struct holding, 1);
    holding->claims = claims;
    holding->link.data = holding;
    holding->claimed_ms = claims->claim_sent_ms;
    holding->deadline_ms = claims->claim_sent_ms + claims->request.lease_ms;
    holding->run = run_start(claims->services, &claim, holding->deadline_ms, on_run_ended, holding);
    g_queue_push_tail_link(&claims->running, &holding->link);
    change_room(claims, holding->run, -1);
    if (claims->is_draining) {
        run_abandon(holding->run, "the worker is stopping");
    } else if (!layers_have(claims->layers, claim.template)) {
        run_abandon(holding->run, "its template has to be fetched first");
        layers_fetch(claims->layers, claim.template);
    }
}

static void on_claimed(void *context, const struct redis_reply *reply, const struct error *err)
{
    struct claims *claims = context;
    claims->is_claiming = false;
    claims->must_repeat_claim = err != NULL;
    if (err) {
        claims->claims_resume_ms = clock_boot_ms() + PAUSE_MS;
        return;
    }
    for (size_t i = 0; i < redis_count(reply); i++) {
        hold(claims, state_claim_read(redis_at(reply, i)));
    }
    claims->may_find_work |= (int64_t)redis_count(reply) == claims->request.most_jobs;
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
    if (!claims->may_find_work || claims->is_claiming || claims->is_draining ||
        request->most_jobs <= 0 || request->room.cpu_millis <= 0 ||
        clock_boot_ms() < claims->claims_resume_ms || layers_are_busy(claims->layers)) {
        return;
    }
    if (!claims->must_repeat_claim) {
        request->token = id_new_secret();
    }
    claims->may_find_work = false;
    claims->is_claiming = true;
    claims->claim_sent_ms = clock_boot_ms();
    g_autoptr(GArray) elders = list_elders(claims);
    request->elders = (void *)elders->data;
    request->elder_count = elders->len;
    state_claim(claims->services->state, request, on_claimed, claims);
}

static void on_finished(void *context, const struct redis_reply *reply, const struct error *err)
{
    (void)reply;
    struct claims *claims = context;
    if (err) {
        log_warning("report %zu results: %s", claims->finishing, err->message);
        claims->finishes_resume_ms = clock_boot_ms() + PAUSE_MS;
    }
    for (; claims->finishing > 0; claims->finishing--) {
        if (!err || claims->is_out_of_grace) {
            forget_first_ended(claims);
        }
    }
    alarm_set(claims->pump, 0);
}

static void report_endings(struct claims *claims)
{
    if (claims->finishing > 0 || claims->ended.length == 0 ||
        (clock_boot_ms() < claims->finishes_resume_ms && !claims->is_out_of_grace)) {
        return;
    }
    struct ending endings[MOST_PER_FINISH];
    for (GList *at = claims->ended.head; at && claims->finishing < MOST_PER_FINISH; at = at->next) {
        endings[claims->finishing++] = *run_ending(((struct holding *)at->data)->run);
    }
    state_finish(claims->services->state, endings, claims->finishing, on_finished, claims);
}

static void pump(void *context)
{
    report_endings(context);
    claim_more(context);
}

static bool is_among(const struct redis_reply *tokens, const char *token)
{
    for (size_t i = 0; i < redis_count(tokens); i++) {
        if (g_str_equal(redis_text(redis_at(tokens, i)), token)) {
            return true;
        }
    }
    return false;
}

static void on_renewed(void *context, const struct redis_reply *lost, const struct error *err)
{
    struct claims *claims = context;
    claims->is_renewing = false;
    for (GList *at = claims->running.head; at; at = at->next) {
        struct holding *holding = at->data;
        if (holding->is_renewing && is_among(lost, run_ending(holding->run)->attempt.token)) {
            run_abandon(holding->run, "its lease was taken away");
        } else if (holding->is_renewing && !err) {
            /* From when it was sent, so that the sandbox dies before Redis gives the job away. */
            holding->deadline_ms = claims->renewal_sent_ms + claims->request.lease_ms;
            run_renew(holding->run, holding->deadline_ms);
        }
        holding->is_renewing = false;
    }
}

/* Renews the leases that are a quarter spent. */
static void renew_leases(struct claims *claims)
{
    g_autoptr(GArray) attempts = g_array_new(false, false, sizeof(struct attempt));
    int64_t lease_ms = claims->request.lease_ms;
    claims->renewal_sent_ms = clock_boot_ms();
    for (GList *at = claims->running.head; at; at = at->next) {
        struct holding *holding = at->data;
        holding->is_renewing = holding->deadline_ms - claims->renewal_sent_ms < lease_ms * 3 / 4;
        if (holding->is_renewing) {
            g_array_append_vals(attempts, &run_ending(holding->run)->attempt, 1);
        }
    }
    claims->is_renewing = attempts->len > 0;
    if (claims->is_renewing) {
        state_renew(claims->services->state, (void *)attempts->data, attempts->len, lease_ms,
                    on_renewed, claims);
    }
}

static void tick(void *context)
{
    struct claims *claims = context;
    alarm_set(claims->tick, MIN(PAUSE_MS, claims->request.lease_ms / 8));
    if (!claims->is_renewing) {
        renew_leases(claims);
    }
    claims_wake(claims);
}

static void end_grace(void *context)
{
    struct claims *claims = context;
    claims->is_out_of_grace = true;
    for (GList *at = claims->running.head; at; at = at->next) {
        run_abandon(((struct holding *)at->data)->run, "the worker was stopped");
    }
    alarm_set(claims->pump, 0);
}

struct claims *claims_new(const struct worker_services *services, struct layers *layers,
                          struct size whole)
{
    const struct worker_settings *settings = &services->settings->worker;
    struct claims *claims = g_new(struct claims, 1);
    *claims = (struct claims){
        .services = services,
        .layers = layers,
        .request = {id_new(), .lease_ms = settings->lease_ms, .whole = whole, .room = whole},
        .pump = alarm_new(services->base, pump, claims),
        .tick = alarm_new(services->base, tick, claims),
        .grace = alarm_new(services->base, end_grace, claims),
    };
    claims->request.room.cpu_millis *= settings->cpu_overcommit;
    claims->request.all_room = claims->request.room;
    alarm_set(claims->tick, 0);
    return claims;
}

void claims_free(struct claims *claims)
{
    if (claims) {
        alarm_free(claims->pump);
        alarm_free(claims->tick);
        alarm_free(claims->grace);
        g_free(claims);
    }
}

void claims_drain(struct claims *claims, int64_t grace_ms)
{
    claims->is_draining = true;
    alarm_set(claims->grace, grace_ms);
}

bool claims_are_settled(const struct claims *claims)
{
    return claims->is_draining && !claims->is_claiming && claims->running.length == 0 &&
           claims->ended.length == 0;
}
