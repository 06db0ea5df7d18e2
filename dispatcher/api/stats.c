#include "dispatcher/api/stats.h"

#include "dispatcher/api/parameters.h"
#include "state/stats.h"

static void on_stats(void *context, const struct redis_reply *reply, const struct error *failure)
{
    if (failure) {
        call_fail(context, failure);
    } else {
        call_reply(context, state_stats_read(reply));
    }
}

void stats_show(struct call *call)
{
    state_stats(call->services->state, call->project,
                stats_range_names[parameter_value(call, "range")], on_stats, call);
}
