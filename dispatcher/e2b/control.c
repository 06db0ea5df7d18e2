#include "dispatcher/e2b/control.h"

#include "dispatcher/api/access.h"

void control_admit(struct call *call, enum scope needed, call_step *admitted)
{
    const char *given = http_request_header(call->request, E2B_KEY_HEADER);
    g_autofree char *key = given ? key_from_e2b(given) : NULL;
    if (needed == SCOPE_OPEN) {
        admitted(call);
    } else if (key) {
        access_check_key(call, key, needed, admitted);
    } else {
        call_fail(call, &(struct error){ERROR_UNAUTHORIZED,
                                        .message = "send the header \"" E2B_KEY_HEADER ": KEY\""});
    }
}

void control_refuse(struct call *call, const char *code, const struct error *err)
{
    (void)code;
    call_reply(call, json_pack("{si ss}", "code", (int)call->status, "message", err->message));
}

void control_reply_empty(struct call *call)
{
    call->status = 204;
    call_reply_bytes(call, NULL, NULL, 0);
}
