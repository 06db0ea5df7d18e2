/* What the control plane's routes about sandboxes share. */
#pragma once

#include "dispatcher/api/call.h"
#include "dispatcher/e2b/orders.h"
#include "dispatcher/live/lifecycle.h"

/* E2B knows only sandboxes that run or are paused. Gives its word for the state, or else NULL. */
const char *e2b_state_name(enum live_state state);

/* E2B counts whole ones. */
static inline int64_t e2b_cores(int64_t cpu_millis)
{
    return (cpu_millis + 999) / 1000;
}

/* As E2B shows and lists a sandbox, as a new reference. */
json_t *e2b_describe(const struct live_record *record, const struct live_order *order);

/* What a client needs to work in the sandbox, its tokens included, as a new reference. */
json_t *e2b_hand_over(const struct call *call, const char *id, const struct live_order *order);

/* Of a template that was made of a sandbox, as a new reference. */
json_t *e2b_describe_snapshot(const json_t *template);

/* As call_fail(), with the 404 that clients expect for a sandbox that does not run. */
void e2b_fail(struct call *call, const struct error *err);

/* The work of a call about one sandbox. */
struct visit {
    json_t *request; /* the body, of which a route's table reads the next three */
    int64_t seconds, count;
    const char *name;

    struct live_order *order;
    enum live_state state;
    json_t *answer; /* at first, of e2b_describe() */

    const struct table *table;
    call_step *step;
};

#define VISIT_TIMEOUT                                                          \
    FIELD_AS("timeout", count, visit, seconds), .fallback = E2B_USUAL_SECONDS, \
                                                .max = LIVE_LONGEST_MS / SECOND_MS

void visit_clear(void *work);

/*
 * Goes on with `step` if E2B would know the sandbox call->id. Unless the route only reads, it also
 * takes the body, by `table` if there is one, and checks that the key may use the sandbox's
 * secrets.
 */
void visit_start(struct call *call, const struct table *table, call_step *step);

static inline int64_t visit_lifetime_ms(const struct visit *visit)
{
    return MAX(visit->seconds * SECOND_MS, 1);
}
