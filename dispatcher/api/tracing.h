/* A request's trace, which its jobs get. */
#pragma once

#include "dispatcher/api/call.h"
#include "dispatcher/delivery.h"

/*
 * As delivery_start(), with the call as the context, for jobs that have no trace yet. With no
 * batch there is one.
 */
void call_deliver(struct call *call, const char *batch, struct submission *jobs, size_t count,
                  delivery_done *done);
