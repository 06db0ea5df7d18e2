#include "worker/sandbox/layer.h"

#include <fcntl.h>
#include <glib.h>
#include <string.h>

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "worker/sandbox/internal.h"

#define HELPER_TIMEOUT_MS (6 * HOUR_MS)
#define COMPLAINT_MAX (16 * KIB)

static const struct keeper_limits helper_limits = {
    .cpu_millis = 2000, .memory_bytes = 512 * MIB, .disk_bytes = MIB, .processes = 16};

/*
 * --ignore-zeros makes tar read to the end of its input, so that the writer of a padded archive
 * gets no EPIPE. A sandbox has a /dev of its own, and no right to make devices.
 */
static const char *const tar_argv[] = {"tar",
                                       "--extract",
                                       "--file=-",
                                       "--directory",
                                       LAYER_MOUNT_POINT,
                                       "--numeric-owner",
                                       "--same-owner",
                                       "--same-permissions",
                                       "--ignore-zeros",
                                       "--warning=no-timestamp",
                                       "--warning=no-unknown-keyword",
                                       "--warning=no-xattr-write",
                                       "--xattrs",
                                       "--xattrs-include=*",
                                       "--anchored",
                                       "--exclude=dev/*",
                                       "--exclude=./dev/*",
                                       NULL};
static const char *const tar_env[] = {"PATH=/usr/bin", "LC_ALL=C", NULL};

struct layer_import {
    struct sandbox *sandbox; /* NULL once `done` has fired */
    int input_fd;            /* the pipe's reading end, until tar starts */
    bool is_seed;            /* so there is nothing to publish */
    bool unpacked;
    bool vouched;
    int64_t bytes;
    GString *complaint;
    void (*done)(void *context, const struct error *err);
    void *context;
};

static void finish(struct layer_import *import, struct error *err)
{
    g_clear_pointer(&import->sandbox, sandbox_release);
    fd_close(&import->input_fd);
    if (err) {
        error_record_context(err, "import a layer");
    }
    import->done(import->context, err);
}

static void on_committed(void *import)
{
    finish(import, NULL);
}

static void commit_if_due(struct layer_import *import)
{
    if (!import->sandbox || !import->unpacked || !import->vouched) {
        return;
    }
    if (import->is_seed) {
        finish(import, NULL);
    } else {
        sandbox_commit(import->sandbox, import->bytes, on_committed, import);
    }
}

static void on_output(void *context, enum output_stream stream, const void *data, size_t size)
{
    (void)stream;
    GString *complaint = ((struct layer_import *)context)->complaint;
    for (size_t i = 0; i < size && complaint->len < COMPLAINT_MAX; i++) {
        char c = ((const char *)data)[i];
        g_string_append_c(complaint, g_ascii_isprint(c) || c == '\n' ? c : ' ');
    }
}

static void on_exited(void *context, const struct command_exit *exit)
{
    struct layer_import *import = context;
    char *complaint = import->complaint->str;
    /* With the line's end, which tar would have escaped in a file's name. */
    bool is_disk_full =
        strstr(complaint, ": No space left on device\n") || strstr(complaint, " bytes\n");
    struct error err;
    if (exit->start_errno != 0) {
        error_record(&err, ERROR_SYSTEM, "run tar: %s", g_strerror(exit->start_errno));
    } else if (exit->signal != 0) {
        error_record(
            &err, ERROR_INVALID,
            "tar was killed by signal %d, as when a layer's links and folders fill its memory",
            exit->signal);
    } else if (exit->code != 0) {
        error_record(&err, is_disk_full ? ERROR_SYSTEM : ERROR_INVALID, "%.300s",
                     g_strstrip(g_strdelimit(complaint, "\n", ' ')));
    } else {
        import->unpacked = true;
        commit_if_due(import);
        return;
    }
    finish(import, &err);
}

static void on_ready(void *context)
{
    static const struct command_events events = {on_output, on_exited, NULL};
    struct layer_import *import = context;
    struct command tar = {.argv = tar_argv, .env = tar_env, .as_root = true};
    struct error err;
    if (!task_exec_reading(import->sandbox, &tar, fd_steal(&import->input_fd), &events, import,
                           &err)) {
        finish(import, &err);
    }
}

static void on_lost(void *import, bool lease_expired, const struct error *cause)
{
    (void)lease_expired;
    struct error err = *cause;
    finish(import, &err);
}

/* With too little memory it is tar that gets killed, and its exit is reported. */
static const struct sandbox_events import_events = {on_ready, .lost = on_lost};

static struct layer_import *import_new(int *fd,
                                       void (*done)(void *context, const struct error *err),
                                       void *context, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        error_record_errno(err, "make a pipe");
        return NULL;
    }
    struct layer_import *import = g_new(struct layer_import, 1);
    *import = (struct layer_import){
        .input_fd = ends[0], .complaint = g_string_new(""), .done = done, .context = context};
    *fd = ends[1];
    return import;
}

struct layer_import *layer_import_start(struct sandbox_pool *pool, const char *digest, int *fd,
                                        void (*done)(void *context, const struct error *err),
                                        void *context, struct error *err)
{
    if (!layer_digest_is_valid(digest)) {
        error_record(err, ERROR_INVALID, "a layer's digest is not %d hex digits",
                     LAYER_DIGEST_LENGTH);
        return NULL;
    }
    struct layer_import *import = import_new(fd, done, context, err);
    if (import) {
        struct keeper_open order = {{.kind = ROOT_IMPORT, .layer_count = 1}, helper_limits};
        memcpy(order.root.layers[0], digest, LAYER_DIGEST_LENGTH);
        import->sandbox = sandbox_take_ordered(pool, &order, clock_boot_ms() + HELPER_TIMEOUT_MS,
                                               &import_events, import);
    }
    return import;
}

/* It holds one of the few turns that all tenants share, and may run in the tenant's own guest. */
static struct sandbox *take_helper(struct sandbox *live, enum keeper_request_type type,
                                   const struct sandbox_events *events, void *context)
{
    int64_t patience_ms = MIN(transfer_patience_ms(live->limits.disk_bytes), HELPER_TIMEOUT_MS);
    return sandbox_take_helper(live, type, &helper_limits, clock_boot_ms() + patience_ms, events,
                               context);
}

struct layer_import *layer_import_into(struct sandbox *live, int *fd,
                                       void (*done)(void *context, const struct error *err),
                                       void *context, struct error *err)
{
    struct layer_import *import = import_new(fd, done, context, err);
    if (import) {
        import->is_seed = true;
        import->sandbox = take_helper(live, KEEPER_SEED, &import_events, import);
    }
    return import;
}

struct sandbox *layer_export_start(struct sandbox *live, const struct sandbox_events *events,
                                   void *context)
{
    return take_helper(live, KEEPER_SHOW, events, context);
}

void layer_import_commit(struct layer_import *import, int64_t bytes)
{
    if (!import->vouched) {
        import->vouched = true;
        import->bytes = bytes;
        commit_if_due(import);
    }
}

void layer_import_free(struct layer_import *import)
{
    if (!import) {
        return;
    }
    sandbox_release(import->sandbox);
    fd_close(&import->input_fd);
    g_string_free(import->complaint, true);
    g_free(import);
}

struct eviction {
    void (*done)(void *context, const struct error *err);
    void *context;
};

static void on_evicted(void *context, struct keeper *keeper, const struct keeper_reply *reply)
{
    g_autofree struct eviction *eviction = context;
    keeper_free(keeper);
    eviction->done(eviction->context, reply->type == KEEPER_COMMITTED ? NULL : &reply->failure);
}

bool layer_evict(struct sandbox_pool *pool, const char *digest,
                 void (*done)(void *context, const struct error *err), void *context,
                 struct error *err)
{
    struct keeper_open order = {.root = {.kind = ROOT_EVICT, .layer_count = 1},
                                .limits = helper_limits};
    g_strlcpy(order.root.layers[0], digest, sizeof order.root.layers[0]);
    pool_forget_layer(pool, digest);
    struct keeper *keeper = keeper_open(pool_base(pool), pool_launcher(pool), &order, err);
    if (keeper) {
        keeper->listener = on_evicted;
        keeper->context = g_memdup2(&(struct eviction){done, context}, sizeof(struct eviction));
    }
    return keeper != NULL;
}
