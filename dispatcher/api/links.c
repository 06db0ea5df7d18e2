/*
 * Signed links to outputs: POST /v1/jobs/{id}/links makes one, and GET /v1/links/{id}[/{path}]
 * serves it. Its `token` is PROJECT.EXPIRY.ATTEMPT.SIGNATURE, and the signature covers the job and
 * the path too. It is a parameter because logs have the path.
 */
#include <inttypes.h>

#include "dispatcher/api/outcomes.h"
#include "dispatcher/api/outputs.h"
#include "dispatcher/signing.h"
#include "lib/base/clock.h"
#include "state/lookup.h"

#define BODY_MAX_BYTES (8 * KIB)
#define PURPOSE "links"

enum {
    TOKEN_PROJECT,
    TOKEN_EXPIRY,
    TOKEN_ATTEMPT,
    TOKEN_SIGNATURE,
    TOKEN_PARTS
};

struct wish {
    const char *path;
    int64_t expires_ms;
};

static const struct field wish_fields[] = {
    {FIELD(text, wish, path), .rule = &path_rule,
     .help = "One of the job's outputs. Without it, the link is to a tar archive of them all."},
    {FIELD_AS("expires", duration, wish, expires_ms), .fallback = HOUR_MS, .min = SECOND_MS,
     .max = 30 * DAY_MS, .help = "How long the link works."},
    {0},
};
const struct table link_order_table = {wish_fields, sizeof(struct wish), NULL};

/* What is signed besides the token. Only the path, which is last, can hold a line break. */
static char *subject_of(const struct call *call)
{
    return g_strjoin("\n", call->id, call->path, NULL);
}

static json_t *make_url(const struct call *call, const char *token)
{
    g_autofree char *origin = signing_origin(call->services->settings, call->request);
    g_autoptr(GString) url = g_string_new(origin);
    g_string_append_printf(url, "/v1/links/%s%s", call->id, call->path ? "/" : "");
    g_string_append_uri_escaped(url, call->path ?: "", "/", false);
    return json_sprintf("%s?token=%s", url->str, token);
}

static void on_job(struct call *call, const struct result *result, const struct error *failure)
{
    struct error err;
    if (failure || !result_check_final(result, &err) ||
        (call->path && !outputs_find(call, result, &(struct output){0}, &(int64_t){0}, &err))) {
        call_fail(call, failure ?: &err);
        return;
    }
    int64_t expiry_ms = clock_wall_ms() + ((struct wish *)call->work)->expires_ms;
    g_autofree char *subject = subject_of(call);
    g_autofree char *claims = g_strdup_printf("%s.%" PRId64 ".%s", call->project, expiry_ms,
                                              outputs_edition(result).text);
    g_autofree char *token = signing_seal(call->services->settings, PURPOSE, claims, subject);
    call->status = 201;
    call_reply(call, json_pack("{so ss}", "url", make_url(call, token), "expires_at",
                               clock_format(expiry_ms).text));
}

static void on_wish(struct call *call, json_t *document)
{
    struct wish *wish = call_start_work(call, sizeof *wish, NULL);
    struct error err;
    if (table_read(&link_order_table, document, TYPING_STRICT, wish, &err)) {
        call->path = g_strdup(g_steal_pointer(&wish->path));
        outcomes_find(call, on_job);
    } else {
        call_fail_at_field(call, err);
    }
}

void links_create(struct call *call)
{
    call_read_json(call, BODY_MAX_BYTES, on_wish);
}

static char **split_token(const struct call *call)
{
    return g_strsplit(http_request_parameter(call->request, "token") ?: "", ".", TOKEN_PARTS + 1);
}

static void on_project(void *context, const struct catalog_entry *entry, const struct error *err)
{
    struct call *call = context;
    if (err) {
        outputs_fail(call, err);
        return;
    }
    g_auto(GStrv) parts = split_token(call);
    call->policy = project_hold(entry->project);
    call->project = entry->project->name;
    outputs_send_shared(call, parts[TOKEN_ATTEMPT]);
}

void links_send(struct call *call)
{
    g_auto(GStrv) parts = split_token(call);
    const char *token = http_request_parameter(call->request, "token");
    g_autofree char *subject = subject_of(call);
    struct error err;
    if (g_strv_length(parts) != TOKEN_PARTS ||
        !signing_is_sealed(call->services->settings, PURPOSE, token, subject)) {
        error_record(&err, ERROR_FORBIDDEN, "this link is incomplete, or was changed");
        call_fail(call, &err);
    } else if (g_ascii_strtoll(parts[TOKEN_EXPIRY], NULL, 10) <= clock_wall_ms()) {
        error_record(&err, ERROR_FORBIDDEN, "this link has expired");
        call_fail(call, &err);
    } else {
        catalog_read(call->services->catalog, catalog_project_name(parts[TOKEN_PROJECT]),
                     on_project, call);
    }
}
