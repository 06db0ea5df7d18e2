/*
 * GET /templates/{id}/files/{part} gives a link, and PUT /templates/files takes the archive with no
 * key. Its `token` is PROJECT.HASH.EXPIRY.SIGNATURE.
 */
#include "dispatcher/e2b/uploads.h"

#include <inttypes.h>
#include <string.h>

#include "dispatcher/api/blobs.h"
#include "dispatcher/e2b/recipe.h"
#include "dispatcher/e2b/routes.h"
#include "dispatcher/signing.h"
#include "lib/base/clock.h"
#include "state/templates.h"

#define PURPOSE "build files"
#define LINK_LIFETIME_MS HOUR_MS

enum {
    TOKEN_PROJECT,
    TOKEN_HASH,
    TOKEN_EXPIRY,
    TOKEN_SIGNATURE,
    TOKEN_PARTS
};

struct work {
    struct digest_hex blob;
    bool is_done;
    struct error err;
};

/* It is noted, and forgotten, as a step is. */
static char *key_of(const char *hash)
{
    return g_strconcat("files", hash, NULL);
}

bool uploads_find(const struct services *services, const char *project, const char *hash,
                  struct digest_hex *blob, struct error *err)
{
    g_autofree char *key = key_of(hash);
    return step_get((struct shelf){services->store, project}, key, blob, err) ||
           (err->kind == ERROR_NOT_FOUND &&
            error_set(err, ERROR_NOT_FOUND, "the files of this COPY were not uploaded"));
}

/* One that is near its end is asked for again, so that it outlasts the build. */
static void look_for_upload(void *context)
{
    struct call *call = context;
    struct work *work = call->work;
    struct services *services = call->services;
    struct copy newest;
    work->is_done =
        uploads_find(services, call->project, call->part, &work->blob, &work->err) &&
        copy_find_newest(services->store, call->project, work->blob.text, &newest, &work->err) &&
        newest.project &&
        newest.made_ms >
            clock_wall_ms() -
                MIN(services->settings->blob_retention_ms, services->settings->retention_ms) / 2;
}

static void give_link(void *context)
{
    struct call *call = context;
    g_autofree char *claims = g_strdup_printf("%s.%s.%" PRId64, call->project, call->part,
                                              clock_wall_ms() + LINK_LIFETIME_MS);
    g_autofree char *token = signing_seal(call->services->settings, PURPOSE, claims, NULL);
    g_autofree char *origin = signing_origin(call->services->settings, call->request);
    call->status = 201;
    call_reply(call, json_pack("{sb ss++}", "present", ((struct work *)call->work)->is_done, "url",
                               origin, "/templates/files?token=", token));
}

void e2b_files_link(struct call *call)
{
    struct work *work = call_start_work(call, sizeof *work, NULL);
    if (text_rule_check(&files_hash_rule, call->part, strlen(call->part), &work->err)) {
        pool_run(call->services->pool, look_for_upload, give_link, call);
    } else {
        call_fail(call, &work->err);
    }
}

static void note_upload(void *context)
{
    struct call *call = context;
    struct work *work = call->work;
    g_autofree char *key = key_of(call->part);
    work->is_done = step_put((struct shelf){call->services->store, call->project}, key,
                             work->blob.text, &work->err);
}

static void on_noted(void *context)
{
    struct call *call = context;
    struct work *work = call->work;
    if (work->is_done) {
        call_reply(call, json_object());
    } else {
        call_fail(call, &work->err);
    }
}

static void on_received(struct call *call, struct digest_hex digest, int64_t size)
{
    (void)size;
    ((struct work *)call_start_work(call, sizeof(struct work), NULL))->blob = digest;
    pool_run(call->services->pool, note_upload, on_noted, call);
}

static void on_project(void *context, const struct catalog_entry *entry, const struct error *err)
{
    struct call *call = context;
    if (err) {
        call_fail(call, err);
        return;
    }
    call->policy = project_hold(entry->project);
    call->project = entry->project->name;
    blobs_receive(call, on_received);
}

void e2b_files_store(struct call *call)
{
    const char *token = http_request_parameter(call->request, "token") ?: "";
    g_auto(GStrv) parts = g_strsplit(token, ".", TOKEN_PARTS + 1);
    if (g_strv_length(parts) != TOKEN_PARTS ||
        !signing_is_sealed(call->services->settings, PURPOSE, token, NULL) ||
        g_ascii_strtoll(parts[TOKEN_EXPIRY], NULL, 10) <= clock_wall_ms()) {
        call_fail(call, &(struct error){ERROR_FORBIDDEN,
                                        .message = "this link has expired, or was changed"});
        return;
    }
    call->part = g_strdup(parts[TOKEN_HASH]);
    catalog_read(call->services->catalog, catalog_project_name(parts[TOKEN_PROJECT]), on_project,
                 call);
}
