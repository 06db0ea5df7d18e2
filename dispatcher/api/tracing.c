#include "dispatcher/api/tracing.h"

#include "dispatcher/convoys.h"
#include "schemas/trace.h"

/* Repeats of a header are one list. So a traceparent that is repeated is malformed. */
static char *join_headers(const struct http_request *request, const char *name)
{
    size_t count;
    const struct http_pair *headers = http_request_headers(request, &count);
    g_autoptr(GString) joined = NULL;
    for (size_t i = 0; i < count; i++) {
        if (g_ascii_strcasecmp(headers[i].name, name) == 0) {
            joined = joined ? g_string_append_c(joined, ',') : g_string_new(NULL);
            g_string_append(joined, headers[i].value);
        }
    }
    return joined ? g_strdup(joined->str) : NULL;
}

void call_deliver(struct call *call, const char *batch, struct submission *jobs, size_t count,
                  delivery_done *done)
{
    g_autofree char *parent = join_headers(call->request, TRACEPARENT);
    g_autofree char *state = parent ? join_headers(call->request, TRACESTATE) : NULL;
    g_autofree char *trace = trace_read(parent, state);
    for (size_t i = 0; trace && i < count; i++) {
        jobs[i].trace = g_strdup(trace);
    }
    if (batch) {
        delivery_start(call->services, (struct submissions){call->project, batch, jobs, count},
                       done, call);
    } else {
        convoys_take(call->services->convoys, call->project, jobs, done, call);
    }
}
