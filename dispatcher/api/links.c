/*
 * Signed links to outputs: POST /v1/jobs/{id}/links makes one, and GET /v1/links/{id}[/{path}]
 * serves it. Its `token` is PROJECT.EXPIRY.ATTEMPT.SIGNATURE, and the signature covers the job and
 * the path too. It is a parameter because logs have the path.
 */
#include <inttypes.h>
#include <string.h>

#include "dispatcher/api/outputs.h"
#include "dispatcher/signing.h"
#include "lib/base/clock.h"
#include "state/lookup.h"

#define BODY_MAX_BYTES (8 * KIB)
#define SIGNATURE_DIGITS 40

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
static const struct table wish_table = {wish_fields, sizeof(struct wish), NULL};

/* `claims` is the token without its signature. Only the path, which is last, can hold a line break.
 */
static char *sign(struct digest key, const char *claims, const struct call *call)
{
    g_autofree char *text = g_strjoin("\n", claims, call->id, call->path, NULL);
    struct digest mac = digest_hmac(key.bytes, sizeof key.bytes, text, strlen(text));
    return g_strdup_printf("%s.%.*s", claims, SIGNATURE_DIGITS, digest_to_hex(mac).text);
}

static json_t *make_url(const struct call *call, const char *token)
{
    const struct settings *settings = call->services->settings;
    g_autoptr(GString) url = g_string_new(settings->public_url);
    if (!settings->public_url) {
        g_string_append(url, settings->tls.cert ? "https://" : "http://");
        g_string_append_uri_escaped(url, http_request_header(call->request, "Host") ?: "", ":[]",
                                    false);
    }
    g_string_append_printf(url, "%sv1/links/%s%s", g_str_has_suffix(url->str, "/") ? "" : "/",
                           call->id, call->path ? "/" : "");
    g_string_append_uri_escaped(url, call->path ?: "", "/", false);
    return json_sprintf("%s?token=%s", url->str, token);
}

static void on_job(void *context, const struct redis_reply *reply, const struct error *failure)
{
    struct call *call = context;
    CLEANUP(stored_job_clear) struct stored_job job = {0};
    struct error err;
    if (failure || !stored_job_read(&job, reply, call->id, &err) ||
        !stored_job_check_final(&job, &err) ||
        (call->path &&
         !outputs_find(call, &job.result, &(struct output){0}, &(int64_t){0}, &err))) {
        call_fail(call, failure ?: &err);
        return;
    }
    int64_t expiry_ms = clock_wall_ms() + ((struct wish *)call->work)->expires_ms;
    struct digest keys[SIGNING_KEYS_MAX];
    signing_keys(call->services->settings, "links", call->project, keys);
    g_autofree char *claims = g_strdup_printf("%s.%" PRId64 ".%s", call->project, expiry_ms,
                                              outputs_edition(&job.result).text);
    g_autofree char *token = sign(keys[0], claims, call);
    call->status = 201;
    call_reply(call, json_pack("{so ss}", "url", make_url(call, token), "expires_at",
                               clock_format(expiry_ms).text));
}

static void on_wish(struct call *call, json_t *document)
{
    struct wish *wish = call_start_work(call, sizeof *wish, NULL);
    struct error err;
    if (table_read(&wish_table, document, TYPING_STRICT, wish, &err)) {
        call->path = g_strdup(g_steal_pointer(&wish->path));
        state_job(call->services->state, call->project, call->id, on_job, call);
    } else {
        call_fail_at_field(call, err);
    }
}

void links_create(struct call *call)
{
    call_read_json(call, BODY_MAX_BYTES, on_wish);
}

static bool is_signed(const struct call *call, const char *token, const char *project)
{
    g_autofree char *claims = g_strndup(token, (size_t)(strrchr(token, '.') - token));
    struct digest keys[SIGNING_KEYS_MAX];
    size_t count = signing_keys(call->services->settings, "links", project, keys);
    bool is_good = false;
    for (size_t i = 0; i < count; i++) {
        g_autofree char *right = sign(keys[i], claims, call);
        is_good |= digest_equal(digest_of(right, strlen(right)), digest_of(token, strlen(token)));
    }
    return is_good;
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
    struct error err;
    if (g_strv_length(parts) != TOKEN_PARTS || strchr(token, '\n') ||
        !is_signed(call, token, parts[TOKEN_PROJECT])) {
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
