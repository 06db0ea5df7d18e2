/* A worker's listener, on worker.listen: /healthz, /readyz and /metrics. */
#pragma once

#include "lib/http/server.h"
#include "state/readiness.h"

struct monitor {
    const struct settings *settings;
    struct readiness *readiness;
    struct http_server *server;
};

/* Needs the first two members, and sets the third. */
bool monitor_listen(struct monitor *monitor, struct event_base *base, struct error *err);
