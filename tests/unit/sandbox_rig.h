/* A real launcher with the base layer imported, and blocking wrappers for what a sandbox does. */
#pragma once

#include <fcntl.h>
#include <sys/wait.h>

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/fd.h"
#include "lib/base/units.h"
#include "tests/unit/expect.h"
#include "worker/sandbox/layer.h"
#include "worker/sandbox/task.h"

#define BASE_DIGEST "ba5eba5eba5eba5eba5eba5eba5eba5eba5eba5eba5eba5eba5eba5eba5eba5e"
#define RIG_IDLE_MAX 12
#define RIG_PATIENCE_MS (3 * MINUTE_MS)

#define BASE_LAYERS ((struct layer_list){(const char *[]){BASE_DIGEST}, .count = 1})
#define WORDS(...) ((const char *[]){__VA_ARGS__, NULL})

static const struct limits usual_limits = {
    .cpu_millis = 1000, .memory_bytes = 512 * MIB, .disk_bytes = GIB, .processes = 256};
static const char *const usual_env[] = {"PATH=/usr/bin:/usr/sbin", NULL};

static struct {
    char *data_dir;
    struct event_base *base;
    struct launcher *launcher;
    struct sandbox_pool *pool;
    bool launcher_lost;
} rig;

static inline void rig_on_overdue(G_GNUC_UNUSED int fd, G_GNUC_UNUSED short what, void *overdue)
{
    *(bool *)overdue = true;
}

/* Runs the loop until either flag is set, or the time is up. */
static inline bool rig_wait(const bool *one, const bool *other, int64_t ms)
{
    bool overdue = false;
    struct timeval interval = clock_interval(ms);
    struct event *timer = evtimer_new(rig.base, rig_on_overdue, &overdue);
    evtimer_add(timer, &interval);
    while (!*one && !*other && !overdue) {
        event_base_loop(rig.base, EVLOOP_ONCE);
    }
    event_free(timer);
    return !overdue;
}

static inline void rig_await(const bool *flag)
{
    assert_true(rig_wait(flag, flag, RIG_PATIENCE_MS));
}

static inline void rig_idle(int64_t ms)
{
    rig_wait(&(bool){false}, &(bool){false}, ms);
}

/* How an import or a transfer ended. */
struct outcome {
    bool over;
    bool failed;
    struct error err;
};

static inline void outcome_record(void *context, const struct error *err)
{
    *(struct outcome *)context = (struct outcome){true, err, err ? *err : (struct error){0}};
}

static inline bool outcome_await(const struct outcome *outcome, struct error *err)
{
    rig_await(&outcome->over);
    *err = outcome->err;
    return !outcome->failed;
}

/* Starts a script on the host, with `output` as its stdout unless that is -1. */
static inline pid_t host_start(const char *script, int output)
{
    GPid pid;
    assert_true(g_spawn_async_with_fds(rig.data_dir, (char **)WORDS("/bin/sh", "-ec", script), NULL,
                                       G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL, &pid, -1, output, -1,
                                       NULL));
    return pid;
}

static inline bool host_succeeds(const char *script)
{
    int status;
    return waitpid(host_start(script, -1), &status, 0) > 0 && status == 0;
}

/* Imports the tar stream that a script on the host prints. */
static inline bool rig_import(const char *digest, const char *script, struct error *err)
{
    struct outcome outcome = {0};
    int fd;
    struct layer_import *import =
        layer_import_start(rig.pool, digest, &fd, outcome_record, &outcome, err);
    if (!import) {
        return false;
    }
    pid_t writer = host_start(script, fd);
    close(fd);
    layer_import_commit(import, 0);
    bool imported = outcome_await(&outcome, err);
    layer_import_free(import);
    waitpid(writer, NULL, 0);
    return imported;
}

static inline void rig_on_launcher_lost(G_GNUC_UNUSED void *context)
{
    rig.launcher_lost = true;
}

static inline void rig_start_launcher(void)
{
    struct error err;
    assert_ok(rig.launcher = launcher_start_from(getenv("MAYFLY_TEST_BIN"), rig.data_dir, &err));
    rig.pool = sandbox_pool_new(rig.base, rig.launcher, RIG_IDLE_MAX, rig_on_launcher_lost, NULL);
    rig.launcher_lost = false;
}

static inline void rig_stop_launcher(void)
{
    g_clear_pointer(&rig.pool, sandbox_pool_free);
    g_clear_pointer(&rig.launcher, launcher_stop);
}

static inline int rig_set_up(G_GNUC_UNUSED void **state)
{
    if (!getenv("MAYFLY_TEST_BIN") || !getenv("MAYFLY_TEST_BASE_TAR")) {
        fail_msg("set MAYFLY_TEST_BIN and MAYFLY_TEST_BASE_TAR, as `make test` does");
    }
    /* Not in /tmp, which may be a tmpfs. */
    rig.data_dir = g_mkdtemp(g_strdup("/var/tmp/mayfly-test-XXXXXX"));
    assert_non_null(rig.data_dir);
    rig.base = event_base_new();
    rig_start_launcher();
    struct error err;
    assert_ok(rig_import(BASE_DIGEST, "zstd -dc \"$MAYFLY_TEST_BASE_TAR\"", &err));
    return 0;
}

static inline int rig_tear_down(G_GNUC_UNUSED void **state)
{
    rig_stop_launcher();
    g_autofree char *removal = g_strdup_printf("rm -r %s", rig.data_dir);
    bool removed = !rig.data_dir || host_succeeds(removal);
    g_clear_pointer(&rig.base, event_base_free);
    g_clear_pointer(&rig.data_dir, g_free);
    return !removed;
}

/* A sandbox, and all that it has reported. */
struct box {
    struct sandbox *sandbox;
    bool ready;
    bool out_of_memory;
    bool lost;
    bool lease_expired;
    struct error loss;

    struct task *task;
    GString *out;
    GString *errors;
    bool exited;
    struct command_exit exit;

    bool measured;
    struct sandbox_usage usage;
};

static inline void box_on_ready(void *box)
{
    ((struct box *)box)->ready = true;
}

static inline void box_on_out_of_memory(void *box)
{
    ((struct box *)box)->out_of_memory = true;
}

static inline void box_on_lost(void *context, bool lease_expired, const struct error *err)
{
    struct box *box = context;
    box->lost = true;
    box->lease_expired = lease_expired;
    box->loss = *err;
}

static inline void box_on_output(void *context, enum output_stream stream, const void *data,
                                 size_t size)
{
    struct box *box = context;
    g_string_append_len(stream == OUTPUT_STDOUT ? box->out : box->errors, data, (gssize)size);
}

static inline void box_on_exited(void *context, const struct command_exit *exit)
{
    struct box *box = context;
    box->exited = true;
    box->exit = *exit;
}

static inline void box_on_measured(void *context, const struct sandbox_usage *usage)
{
    struct box *box = context;
    box->measured = true;
    box->usage = *usage;
}

static inline void box_await(struct box *box, const bool *flag)
{
    assert_true(rig_wait(flag, &box->lost, RIG_PATIENCE_MS));
    if (!*flag) {
        fail_msg("the sandbox was lost: %s", box->loss.message);
    }
}

static inline struct box *box_take(struct layer_list layers, const struct limits *limits)
{
    static const struct sandbox_events events = {box_on_ready, box_on_out_of_memory, box_on_lost};
    struct box *box = g_new(struct box, 1);
    *box = (struct box){.out = g_string_new(""), .errors = g_string_new("")};
    box->sandbox = sandbox_take(rig.pool, layers, limits, clock_boot_ms() + HOUR_MS, &events, box);
    return box;
}

static inline struct box *box_new(const struct limits *limits)
{
    struct box *box = box_take(BASE_LAYERS, limits);
    box_await(box, &box->ready);
    return box;
}

static inline void box_drop(struct box **box)
{
    sandbox_release((*box)->sandbox);
    g_string_free((*box)->out, true);
    g_string_free((*box)->errors, true);
    g_clear_pointer(box, g_free);
}

#define AUTO_BOX CLEANUP(box_drop) struct box *

static inline void box_start(struct box *box, struct command command)
{
    static const struct command_events events = {box_on_output, box_on_exited, NULL};
    command.env = command.env ? command.env : usual_env;
    g_string_truncate(box->out, 0);
    g_string_truncate(box->errors, 0);
    box->exited = false;
    struct error err;
    assert_ok(box->task = sandbox_exec(box->sandbox, &command, &events, box, &err));
}

static inline void box_run(struct box *box, struct command command)
{
    box_start(box, command);
    box_await(box, &box->exited);
}

static inline struct command shell(const char *const *argv, bool as_root)
{
    return (struct command){.argv = argv, .as_root = as_root};
}

#define SH(script) shell(WORDS("sh", "-ec", script), false)
#define ROOT_SH(script) shell(WORDS("sh", "-ec", script), true)

/* What a command prints. It must succeed. */
static inline const char *box_output(struct box *box, struct command command)
{
    box_run(box, command);
    if (box->exit.start_errno != 0 || box->exit.code != 0) {
        fail_msg("errno %d, code %d, signal %d: %s%s", box->exit.start_errno, box->exit.code,
                 box->exit.signal, box->out->str, box->errors->str);
    }
    return box->out->str;
}

static inline struct sandbox_usage box_measure(struct box *box)
{
    box->measured = false;
    sandbox_measure(box->sandbox, box_on_measured, box);
    box_await(box, &box->measured);
    return box->usage;
}

/* Waits until the running command has printed something. */
static inline void box_await_output(struct box *box)
{
    while (box->out->len == 0) {
        assert_false(box->lost || box->exited);
        event_base_loop(rig.base, EVLOOP_ONCE);
    }
}
