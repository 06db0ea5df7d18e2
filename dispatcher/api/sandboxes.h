/* What the routes beneath /v1/sandboxes/{id} share. */
#pragma once

#include "dispatcher/api/call.h"
#include "dispatcher/live/lifecycle.h"

/* The one that call->id names. */
struct live_name sandbox_name(const struct call *call);

/*
 * Goes on with `step`, at once or later, if the call's key may use every secret of the sandbox
 * call->id. Otherwise fails the call.
 */
void sandbox_enter(struct call *call, call_step *step);

/* ERROR_FORBIDDEN if it has a secret that the call's key may not use. */
bool call_may_order(const struct call *call, const struct live_order *order, struct error *err);
bool call_may_enter(const struct call *call, const struct live_record *record, struct error *err);

/* As live_snapshot(), of call->id, with the call as the context. */
void sandbox_snapshot(struct call *call, const char *name, live_snapshot_made *made);
