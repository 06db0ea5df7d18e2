#include "dispatcher/resources/resources.h"

static const struct field parameters[] = {
    {PARAMETER("ignore", text),
     .help = "Services to leave out, of `kafka`, `redis` and `s3`, with commas between them."},
    {0},
};

static const struct field metrics = {MEDIA("text/plain")};

static const struct field health_fields[] = {
    {ALWAYS("status", text), .help = "`ok`."},
    {0},
};
static const struct field health = {SHAPE("Health", health_fields)};

static const struct route routes[] = {
    {"GET", "/healthz", SCOPE_OPEN, health_live, "checkHealth", "Check that the process runs",
     .gives = &health},
    {"GET", "/readyz", SCOPE_OPEN, health_ready, "checkReadiness", "Check that it can take jobs",
     .parameters = {"ignore"}, .gives = &health},
    {"GET", "/metrics", SCOPE_OPERATOR, health_metrics, "getMetrics",
     "Give metrics to Prometheus; also takes `metrics_key`", .gives = &metrics,
     .takes_metrics_key = true},
    {0},
};

const struct resource service_resource = {"service", "The server itself.", routes, parameters};
