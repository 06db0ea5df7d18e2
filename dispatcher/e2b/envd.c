#include "dispatcher/e2b/envd.h"

#include <errno.h>
#include <string.h>

#include "dispatcher/e2b/control.h"
#include "dispatcher/e2b/routes.h"
#include "dispatcher/e2b/rpc.h"
#include "dispatcher/live/reach.h"

char **envd_tokens(const struct settings *settings, const char *id)
{
    struct digest keys[SIGNING_KEYS_MAX];
    size_t count = signing_keys(settings, "envd", "", keys);
    char **tokens = g_new0(char *, count + 1);
    for (size_t i = 0; i < count; i++) {
        struct digest signature = digest_hmac(keys[i].bytes, sizeof keys[i].bytes, id, strlen(id));
        tokens[i] = g_strjoin(".", id, digest_to_hex(signature).text, NULL);
    }
    return tokens;
}

bool envd_check_token(struct call *call, struct error *err)
{
    const char *given = http_request_header(call->request, "X-Access-Token") ?: "";
    const char *named = http_request_header(call->request, "E2b-Sandbox-Id");
    g_autofree char *id = named ? g_strdup(named) : g_strndup(given, strcspn(given, "."));
    g_auto(GStrv) tokens = envd_tokens(call->services->settings, id);
    for (char **token = tokens; *token; token++) {
        if (digest_equal(digest_of(given, strlen(given)), digest_of(*token, strlen(*token)))) {
            g_free(call->id);
            call->id = g_steal_pointer(&id);
            return true;
        }
    }
    return error_set(err, ERROR_UNAUTHORIZED, "the sandbox's X-Access-Token is missing or wrong");
}

char *envd_user(const struct call *call)
{
    static const char scheme[] = "Basic ";
    const char *header = http_request_header(call->request, "Authorization") ?: "";
    const char *name = http_request_parameter(call->request, "username") ?: "";
    size_t size = strlen(name);
    g_autofree guchar *decoded = NULL;
    if (size == 0 && g_str_has_prefix(header, scheme)) {
        decoded = g_base64_decode(header + strlen(scheme), &size);
        name = (const char *)decoded;
        const char *colon = memchr(name, ':', size);
        size = colon ? (size_t)(colon - name) : size;
    }
    return size > 0 ? g_utf8_make_valid(name, (gssize)size) : NULL;
}

/* Any page may call these routes, since a browser adds no credential of theirs by itself. */
void envd_admit(struct call *call, enum scope needed, call_step *admitted)
{
    struct error err;
    http_request_add_header(call->request, "Access-Control-Allow-Origin", "*");
    http_request_add_header(call->request, "Access-Control-Expose-Headers", "*");
    if (needed == SCOPE_OPEN || envd_check_token(call, &err)) {
        admitted(call);
    } else {
        call_fail(call, &err);
    }
}

void envd_preflight(struct call *call)
{
    http_request_add_header(call->request, "Access-Control-Allow-Methods", "GET, POST");
    http_request_add_header(call->request, "Access-Control-Allow-Headers", "*, Authorization");
    http_request_add_header(call->request, "Access-Control-Max-Age", "7200");
    control_reply_empty(call);
}

void envd_refuse(struct call *call, const char *code, const struct error *err)
{
    if (live_is_absent(err)) {
        /* Clients look for these words. */
        call->status = 502;
        control_refuse(call, code, &(struct error){.message = "The sandbox was not found"});
    } else if (strchr(http_request_path(call->request), '.')) {
        rpc_refuse(call, err);
    } else {
        call->status = err->errnum == ENOSPC ? 507 : call->status;
        control_refuse(call, code, err);
    }
}

static void on_health(void *call, json_t *note, const struct error *err)
{
    (void)note;
    if (err) {
        call_fail(call, err);
    } else {
        control_reply_empty(call);
    }
}

/* Only its worker knows whether it still runs, and any question will do. */
void envd_health(struct call *call)
{
    reach_ask(call->services, NULL, call->id,
              json_pack("{ss sb}", "op", "commands", "running", true), on_health, call);
}
