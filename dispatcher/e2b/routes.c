#include "dispatcher/e2b/routes.h"

#include "dispatcher/e2b/control.h"
#include "dispatcher/e2b/envd.h"

static const struct route control_routes[] = {
    {"POST", "/v2/sandboxes", SCOPE_SUBMIT, .handler = e2b_create},
    {"POST", "/sandboxes", SCOPE_SUBMIT, .handler = e2b_create},
    {"GET", "/v2/sandboxes", SCOPE_READ, e2b_list,
     .parameters = {"metadata", "state", "startedAfter", "template", "order", "limit",
                    "nextToken"}},
    {"POST", "/v2/sandboxes/{id}/connect", SCOPE_SUBMIT, .handler = e2b_connect},
    {"POST", "/sandboxes/{id}/connect", SCOPE_SUBMIT, .handler = e2b_connect},
    {"GET", "/sandboxes/{id}", SCOPE_READ, .handler = e2b_show},
    {"DELETE", "/sandboxes/{id}", SCOPE_SUBMIT, .handler = e2b_kill},
    {"POST", "/sandboxes/{id}/timeout", SCOPE_SUBMIT, .handler = e2b_set_timeout},
    {"POST", "/sandboxes/{id}/pause", SCOPE_SUBMIT, .handler = e2b_pause},
    {"PUT", "/sandboxes/{id}/network", SCOPE_SUBMIT, .handler = e2b_set_network},
    {"GET", "/sandboxes/{id}/metrics", SCOPE_READ, e2b_metrics, .parameters = {"start", "end"}},
    {"POST", "/sandboxes/{id}/snapshots", SCOPE_SUBMIT, .handler = e2b_snapshot},
    {"POST", "/sandboxes/{id}/fork", SCOPE_SUBMIT, .handler = e2b_fork},
    {"GET", "/snapshots", SCOPE_READ, e2b_list_snapshots,
     .parameters = {"sandboxID", "name", "limit", "nextToken"}},
    {"POST", "/v3/templates", SCOPE_ADMIN, .handler = e2b_builds_announce},
    {"GET", "/templates/{id}/files/{part}", SCOPE_ADMIN, .handler = e2b_files_link},
    {"PUT", "/templates/files", SCOPE_OPEN, e2b_files_store, .parameters = {"token"}},
    {"POST", "/v2/templates/{id}/builds/{part}", SCOPE_ADMIN, .handler = e2b_builds_start},
    {"GET", "/templates/{id}/builds/{part}/status", SCOPE_ADMIN, e2b_builds_status,
     .parameters = {"logsOffset", "limit"}},
    {"GET", "/templates/aliases/{part}", SCOPE_READ, .handler = e2b_aliases_show},
    {"GET", "/templates/{part}/tags", SCOPE_READ, .handler = e2b_tags_list},
    {"POST", "/templates/tags", SCOPE_ADMIN, .handler = e2b_tags_change},
    {"DELETE", "/templates/tags", SCOPE_ADMIN, .handler = e2b_tags_change},
    {"GET", "/v2/templates", SCOPE_READ, e2b_templates_list, .parameters = {"limit", "nextToken"}},
    {"GET", "/v2/templates/{part}", SCOPE_READ, .handler = e2b_templates_show},
    {"GET", "/templates/{part}/builds", SCOPE_READ, e2b_templates_list_builds,
     .parameters = {"statuses", "tags", "limit", "nextToken"}},
    {"DELETE", "/templates/{part}", SCOPE_SUBMIT, .handler = e2b_delete_template},
    {0},
};

static const struct route envd_routes[] = {
    {"GET", "/health", SCOPE_SUBMIT, .handler = envd_health},
    {"POST", "/process.Process/Start", SCOPE_SUBMIT, .handler = envd_start},
    {"POST", "/process.Process/Connect", SCOPE_SUBMIT, .handler = envd_connect},
    {"POST", "/process.Process/List", SCOPE_SUBMIT, .handler = envd_list},
    {"POST", "/process.Process/SendInput", SCOPE_SUBMIT, .handler = envd_send_input},
    {"POST", "/process.Process/StreamInput", SCOPE_SUBMIT, .handler = envd_stream_input},
    {"POST", "/process.Process/CloseStdin", SCOPE_SUBMIT, .handler = envd_close_stdin},
    {"POST", "/process.Process/SendSignal", SCOPE_SUBMIT, .handler = envd_send_signal},
    {"POST", "/process.Process/Update", SCOPE_SUBMIT, .handler = envd_update},
    {"POST", "/filesystem.Filesystem/{part}", SCOPE_SUBMIT, .handler = envd_filesystem},
    {"GET", "/files", SCOPE_OPEN, envd_files_read,
     .parameters = {"path", "username", "signature", "signature_expiration"}},
    {"POST", "/files", SCOPE_OPEN, envd_files_write,
     .parameters = {"path", "username", "signature", "signature_expiration"}},
    {"OPTIONS", "/health", SCOPE_OPEN, .handler = envd_preflight},
    {"OPTIONS", "/process.Process/{part}", SCOPE_OPEN, .handler = envd_preflight},
    {"OPTIONS", "/filesystem.Filesystem/{part}", SCOPE_OPEN, .handler = envd_preflight},
    {"OPTIONS", "/files", SCOPE_OPEN, envd_preflight,
     .parameters = {"path", "username", "signature", "signature_expiration"}},
    {0},
};

static const struct resource *const control[] = {&(struct resource){.routes = control_routes},
                                                 NULL};
static const struct resource *const envd[] = {&(struct resource){.routes = envd_routes}, NULL};

const struct dialect e2b_dialect = {control, E2B_KEY_HEADER, control_admit, control_refuse};
const struct dialect envd_dialect = {envd, "X-Access-Token", envd_admit, envd_refuse};
