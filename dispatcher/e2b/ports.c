/* Requests that E2B's clients send to the API's host for a port of a sandbox, as run_code() does.
 */
#include "dispatcher/e2b/envd.h"
#include "dispatcher/e2b/routes.h"
#include "dispatcher/e2b/rpc.h"
#include "dispatcher/previews/previews.h"
#include "dispatcher/previews/token.h"

/* Either token will do: the calls about an interpreter's contexts carry only the one for traffic.
 */
static bool check_tokens(struct call *call, const struct preview *preview, struct error *err)
{
    const char *token = http_request_header(call->request, TOKEN_E2B_HEADER);
    return (token && token_check(call->services->settings, preview, token, err)) ||
           envd_check_token(call, err);
}

bool envd_take_other_port(struct call *call)
{
    const char *id = http_request_header(call->request, "E2b-Sandbox-Id");
    int64_t port = rpc_header_number(call, "E2b-Sandbox-Port", UINT16_MAX, ENVD_PORT);
    if (!id || port == ENVD_PORT) {
        return false;
    }
    struct preview preview = {.port = (uint16_t)port};
    g_strlcpy(preview.id, id, sizeof preview.id);
    struct error err;
    call->dialect = &e2b_dialect;
    if (check_tokens(call, &preview, &err)) {
        previews_forward(call, preview.id, preview.port);
    } else {
        call_fail(call, &err);
    }
    return true;
}
