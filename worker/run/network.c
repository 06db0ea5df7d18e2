/* The steps of a run that has a network: before its command, and after it. */
#include "worker/run/steps.h"

/* Only the measure can tell whether it was the job's use of memory that killed it. */
static void on_died(void *context)
{
    struct run *run = context;
    run->has_lost_network = true;
    if (run->is_timed) {
        sandbox_kill(run->sandbox);
    } else if (!run->has_started) {
        run_break_off(run, NETWORK_LOST);
    }
}

bool run_open_network(struct run *run)
{
    /* It has no network, or one that its service keeps. */
    int socket = sandbox_take_gateway(run->sandbox);
    if (socket < 0) {
        return true;
    }
    struct error err;
    run->gateway = gateway_new(run->services->gateways, socket, on_died, run);
    if (!gateway_allow(run->gateway, &run->job->network, run->project->allow_private, &err)) {
        run_break_off(run, err.message);
        return false;
    }
    return true;
}

static void on_settled(void *context, const char *notes)
{
    struct run *run = context;
    run->has_lost_network = !notes;
    run->network_notes = notes && *notes ? g_strdup(notes) : NULL;
    g_clear_pointer(&run->gateway, gateway_free);
    run_measure(run);
}

void run_close_network(struct run *run)
{
    if (run->gateway) {
        gateway_settle(run->gateway, on_settled);
    } else {
        run_measure(run);
    }
}
