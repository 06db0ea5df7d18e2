#include "dispatcher/e2b/routes.h"

#include "dispatcher/e2b/control.h"
#include "dispatcher/e2b/envd.h"

static const struct route control_routes[] = {
    {0},
};

static const struct route envd_routes[] = {
    {"GET", "/health", SCOPE_SUBMIT, .handler = envd_health},
    {"OPTIONS", "/health", SCOPE_OPEN, .handler = envd_preflight},
    {"OPTIONS", "/process.Process/{part}", SCOPE_OPEN, .handler = envd_preflight},
    {"OPTIONS", "/filesystem.Filesystem/{part}", SCOPE_OPEN, .handler = envd_preflight},
    {"OPTIONS", "/files", SCOPE_OPEN, envd_preflight,
     .parameters = {"path", "username", "signature", "signature_expiration"}},
    {0},
};

const struct dialect e2b_dialect = {control_routes, control_admit, control_refuse};
const struct dialect envd_dialect = {envd_routes, envd_admit, envd_refuse};
