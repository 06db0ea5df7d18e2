/*
 * A signed URL does not name its sandbox, so its signature is tried against the token of each one
 * that runs. Anyone can ask for that. So one search at a time serves a batch of requests, and rests
 * in proportion to its time: strangers can delay signed URLs, and nothing else.
 */
#include "dispatcher/e2b/signature.h"

#include <string.h>

#include "dispatcher/e2b/envd.h"
#include "dispatcher/live/files.h"
#include "dispatcher/live/lifecycle.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/loop/alarm.h"

#define VERSION "v1_"
#define SIGNATURE_LENGTH 43 /* of base64 */
#define EXPIRY_LENGTH_MAX 20
#define BATCH_MAX 64
#define WAITING_MAX 512
#define REST_PER_WORK 3
#define REST_MAX_MS SECOND_MS

/* What is signed is "PATH:ACTION:USER:TOKEN", and ":EXPIRY" if there is one. */
struct claim {
    struct call *call;
    call_step *admitted;
    GChecksum *start; /* up to the token */
    char *end;
    struct digest signature;
};

struct signature_search {
    struct services *services;
    GQueue waiting, batch; /* of struct claim */
    size_t unsolved;       /* of the batch */
    struct alarm *rest;
    int64_t started_ms;
};

static void claim_free(struct claim *claim)
{
    g_checksum_free(claim->start);
    g_free(claim->end);
    g_free(claim);
}

static bool claim_fits(const struct claim *claim, char **tokens)
{
    for (; *tokens; tokens++) {
        g_autoptr(GChecksum) sum = g_checksum_copy(claim->start);
        struct digest digest;
        g_checksum_update(sum, (const guchar *)*tokens, -1);
        g_checksum_update(sum, (const guchar *)claim->end, -1);
        g_checksum_get_digest(sum, digest.bytes, &(gsize){sizeof digest.bytes});
        if (digest_equal(digest, claim->signature)) {
            return true;
        }
    }
    return false;
}

static void claim_settle(struct claim *claim, const struct error *failure)
{
    struct call *call = claim->call;
    call_step *admitted = claim->admitted;
    claim_free(claim);
    if (call->id) {
        admitted(call);
    } else if (failure) {
        call_fail(call, &(struct error){ERROR_UNAVAILABLE,
                                        .message = "the URL cannot be checked now; try again"});
    } else {
        call_fail(call, &(struct error){ERROR_UNAUTHORIZED,
                                        .message = "the signature is that of no running sandbox"});
    }
}

static bool try_sandbox(void *context, const struct live_record *record)
{
    struct signature_search *search = context;
    g_auto(GStrv) tokens = envd_tokens(search->services->settings, record->id);
    for (GList *link = search->batch.head; link; link = link->next) {
        struct claim *claim = link->data;
        if (!claim->call->id && claim_fits(claim, tokens)) {
            claim->call->id = g_strdup(record->id);
            search->unsolved--;
        }
    }
    return search->unsolved > 0;
}

static void on_searched(void *context, const char *cursor, const struct error *err);

static void search_from(struct signature_search *search, const char *cursor)
{
    struct live_query query = {.cursor = cursor, .visit = try_sandbox, .done = on_searched};
    live_list(search->services, &query, search);
}

static void rest(struct signature_search *search)
{
    alarm_set(search->rest, MAX(search->services->search_rests_until_ms - clock_boot_ms(), 0));
}

static void on_searched(void *context, const char *cursor, const struct error *err)
{
    struct signature_search *search = context;
    if (!err && cursor && search->unsolved > 0) {
        search_from(search, cursor);
        return;
    }
    int64_t now_ms = clock_boot_ms();
    search->services->search_rests_until_ms =
        now_ms + MIN(REST_PER_WORK * (now_ms - search->started_ms), REST_MAX_MS);
    while (!g_queue_is_empty(&search->batch)) {
        claim_settle(g_queue_pop_head(&search->batch), err);
    }
    if (!g_queue_is_empty(&search->waiting)) {
        rest(search);
        return;
    }
    search->services->signature_search = NULL;
    alarm_free(search->rest);
    g_free(search);
}

static void on_rested(void *context)
{
    struct signature_search *search = context;
    while (search->batch.length < BATCH_MAX && !g_queue_is_empty(&search->waiting)) {
        g_queue_push_tail(&search->batch, g_queue_pop_head(&search->waiting));
    }
    search->unsolved = search->batch.length;
    search->started_ms = clock_boot_ms();
    search_from(search, NULL);
}

static void join_search(struct services *services, struct claim *claim)
{
    struct signature_search *search = services->signature_search;
    if (!search) {
        search = services->signature_search = g_new0(struct signature_search, 1);
        search->services = services;
        search->rest = alarm_new(services->base, on_rested, search);
        rest(search);
    }
    if (search->waiting.length < WAITING_MAX) {
        g_queue_push_tail(&search->waiting, claim);
    } else {
        claim_settle(claim, &(struct error){.kind = ERROR_UNAVAILABLE});
    }
}

static bool read_signature(const char *text, struct digest *signature, struct error *err)
{
    gsize size = 0;
    bool is_shaped =
        g_str_has_prefix(text, VERSION) && strlen(text) == strlen(VERSION) + SIGNATURE_LENGTH;
    g_autofree char *padded = g_strconcat(is_shaped ? text + strlen(VERSION) : "", "=", NULL);
    g_autofree guchar *bytes = g_base64_decode(g_strdelimit(padded, " ", '+'), &size);
    if (size != sizeof signature->bytes) {
        return error_set(err, ERROR_UNAUTHORIZED, "the signature is malformed");
    }
    memcpy(signature->bytes, bytes, size);
    return true;
}

static bool check_expiry(const char *text, struct error *err)
{
    int64_t seconds = INT64_MAX;
    if (text && (strlen(text) > EXPIRY_LENGTH_MAX ||
                 !g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, &seconds, NULL))) {
        return error_set(err, ERROR_INVALID, "signature_expiration must be a time in seconds");
    }
    /* Clients compare these words. */
    return seconds >= clock_wall_ms() / SECOND_MS ||
           error_set(err, ERROR_UNAUTHORIZED, "signature is already expired");
}

/* Fields are joined without escaping, so a colon in the user would let one URL pass for another. */
static struct claim *read_claim(struct call *call, const char *action, struct error *err)
{
    const char *path = http_request_parameter(call->request, "path") ?: "";
    const char *user = http_request_parameter(call->request, "username") ?: "";
    const char *expiry = http_request_parameter(call->request, "signature_expiration");
    struct digest signature;
    if (!read_signature(http_request_parameter(call->request, "signature"), &signature, err) ||
        !check_expiry(expiry, err) || !files_check_path(path, err) ||
        (strchr(user, ':') && !error_set(err, ERROR_INVALID, "a username has no colon"))) {
        return NULL;
    }
    struct claim *claim = g_new(struct claim, 1);
    *claim =
        (struct claim){call, .start = g_checksum_new(G_CHECKSUM_SHA256),
                       .end = g_strconcat(expiry ? ":" : "", expiry, NULL), .signature = signature};
    g_autofree char *start = g_strjoin(":", path, action, user, "", NULL);
    g_checksum_update(claim->start, (const guchar *)start, -1);
    return claim;
}

void signature_admit(struct call *call, const char *action, call_step *admitted)
{
    struct error err;
    bool is_signed = http_request_parameter(call->request, "signature") &&
                     !http_request_header(call->request, "X-Access-Token");
    struct claim *claim = is_signed ? read_claim(call, action, &err) : NULL;
    if (claim) {
        claim->admitted = admitted;
        join_search(call->services, claim);
    } else if (!is_signed && envd_check_token(call, &err)) {
        admitted(call);
    } else {
        call_fail(call, &err);
    }
}
