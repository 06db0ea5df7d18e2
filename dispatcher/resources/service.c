#include "dispatcher/resources/resources.h"

static const struct field health_fields[] = {
    {ALWAYS("status", text), .help = "`ok`."},
    {0},
};
static const struct field health = {SHAPE("Health", health_fields)};

static const struct route routes[] = {
    {"GET", "/healthz", SCOPE_OPEN, health_live, "checkHealth", "Check that the process runs",
     .gives = &health},
    {"GET", "/readyz", SCOPE_OPEN, health_ready, "checkReadiness", "Check that it can take jobs",
     .gives = &health},
    {0},
};

const struct resource service_resource = {"service", "The server itself.", .routes = routes};
