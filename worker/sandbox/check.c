#include "worker/sandbox/check.h"

#include <glib.h>

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/fd.h"
#include "lib/base/units.h"
#include "lib/net/gateway.h"
#include "lib/wire/message.h"
#include "worker/sandbox/gateway.h"
#include "worker/sandbox/internal.h"
#include "worker/sandbox/layer.h"

#define CHECK_TIMEOUT_MS (3 * MINUTE_MS)

/* The name of a layer with no files, which no content has for its digest. */
#define EMPTY_LAYER "0000000000000000000000000000000000000000000000000000000000000000"

static const char *const remedies[RUNTIME_COUNT] = {
    [RUNTIME_GVISOR] = "install runsc, and keep kernel.yama.ptrace_scope below 2",
    [RUNTIME_MICROVM] =
        "if KVM is what fails, use another host or set worker.microvm.accelerator to emulation",
};

struct check {
    struct event_base *base;
    struct sandbox *sandbox;
    const char *const *argv;
    struct sandbox_pool *pool;
    struct keeper_limits limits;
    bool has_network;
    int gateway_fd;
    bool passed;
    struct error *err;
};

static void on_measured(void *context, const struct sandbox_usage *usage)
{
    struct check *check = context;
    check->passed = usage->peak_memory_bytes > 0 ||
                    error_set(check->err, ERROR_SYSTEM,
                              "its memory was not counted: enable the kernel's memory cgroup");
    event_base_loopbreak(check->base);
}

static void on_output(void *context, enum output_stream stream, const void *data, size_t size)
{
    (void)context;
    (void)stream;
    (void)data;
    (void)size;
}

static void on_exited(void *context, const struct command_exit *exit)
{
    struct check *check = context;
    if (exit->start_errno != 0) {
        error_record(check->err, ERROR_SYSTEM, "run %s: %s", check->argv[0],
                     g_strerror(exit->start_errno));
    } else if (exit->code != 0) {
        error_record(check->err, ERROR_SYSTEM, "%s ended with code %d, signal %d", check->argv[0],
                     exit->code, exit->signal);
    } else {
        sandbox_measure(check->sandbox, on_measured, check);
        return;
    }
    event_base_loopbreak(check->base);
}

static void on_ready(void *context)
{
    static const struct command_events events = {on_output, on_exited, NULL};
    struct check *check = context;
    struct command command = {.argv = check->argv, .env = (const char *[]){NULL}};
    check->gateway_fd = sandbox_take_gateway(check->sandbox);
    if ((check->has_network && !gateway_send_policy(check->gateway_fd, &(struct network){0},
                                                    &(struct guard){0}, check->err)) ||
        !sandbox_exec(check->sandbox, &command, &events, check, check->err)) {
        event_base_loopbreak(check->base);
    }
}

/* What follows either of these fails the check: the command's exit, or the loss of the sandbox. */
static void on_symptom(void *context)
{
    (void)context;
}

static void on_lost(void *context, bool lease_expired, const struct error *err)
{
    (void)lease_expired;
    struct check *check = context;
    *check->err = *err;
    event_base_loopbreak(check->base);
}

static bool check_open(struct check *check, struct launcher *launcher, struct error *err)
{
    *check = (struct check){.base = event_base_new(), .gateway_fd = -1, .err = err};
    if (!check->base) {
        return error_from_errno(err, "make an event loop");
    }
    check->limits = (struct keeper_limits){1000, 64 * MIB, MIB, .processes = 8};
    check->pool = sandbox_pool_new(check->base, launcher, 0, on_symptom, NULL);
    return true;
}

static void check_close(struct check *check)
{
    fd_close(&check->gateway_fd);
    sandbox_pool_free(check->pool);
    g_clear_pointer(&check->base, event_base_free);
}

static bool check_run(struct check *check, const struct keeper_root *root, const char *const *argv)
{
    static const struct sandbox_events events = {on_ready, on_symptom, on_lost};
    const struct keeper_open order = {*root, check->limits};
    check->argv = argv;
    check->has_network = root->has_network;
    check->passed = false;
    check->sandbox = sandbox_take_ordered(check->pool, &order, clock_boot_ms() + CHECK_TIMEOUT_MS,
                                          &events, check);
    event_base_dispatch(check->base);
    g_clear_pointer(&check->sandbox, sandbox_release);
    return check->passed;
}

bool sandbox_check_host(struct launcher *launcher, struct error *err)
{
    CLEANUP(check_close) struct check check = {0};
    const struct keeper_root root = {ROOT_HOST_TOOLS, .runtime = RUNTIME_NAMESPACE};
    return (check_open(&check, launcher, err) &&
            check_run(&check, &root, (const char *[]){"/usr/bin/true", NULL})) ||
           error_wrap(err, "this host cannot run a sandbox");
}

bool sandbox_check_network(struct launcher *launcher, struct error *err)
{
    CLEANUP(check_close) struct check check = {0};
    const struct keeper_root root = {ROOT_HOST_TOOLS, .has_network = true};
    const char *argv[] = {"/usr/bin/bash", "-c", ": </dev/tcp/" LINK_RESOLVER "/53", NULL};
    return (check_open(&check, launcher, err) && check_run(&check, &root, argv)) ||
           error_wrap(err, "this host cannot give a sandbox a network");
}

bool sandbox_check_hosted(struct launcher *launcher, struct error *err)
{
    CLEANUP(check_close) struct check check = {0};
    const struct keeper_root root = {ROOT_HOST_TOOLS, .runtime = RUNTIME_E2B};
    if (!check_open(&check, launcher, err)) {
        return false;
    }
    check.limits = (struct keeper_limits){.processes = PROCESSES_ALWAYS_GRANTED};
    return check_run(&check, &root, (const char *[]){"/bin/sh", "-c", ":", NULL}) ||
           error_wrap(err, "the runtime e2b does not work");
}

static void on_layer(void *context, const struct error *err)
{
    struct check *check = context;
    check->passed = !err;
    if (err) {
        *check->err = *err;
    }
    event_base_loopbreak(check->base);
}

static bool import_empty_layer(struct check *check)
{
    static const char end_of_tar[1024];
    int fd;
    struct layer_import *import =
        layer_import_start(check->pool, EMPTY_LAYER, &fd, on_layer, check, check->err);
    if (!import) {
        return false;
    }
    fd_write_all(fd, end_of_tar, sizeof end_of_tar, check->err);
    close(fd);
    layer_import_commit(import, 0);
    event_base_dispatch(check->base);
    layer_import_free(import);
    return check->passed;
}

static void evict_empty_layer(struct check *check)
{
    struct error ignored;
    struct check eviction = {check->base, .err = &ignored};
    if (layer_evict(check->pool, EMPTY_LAYER, on_layer, &eviction, &ignored)) {
        event_base_dispatch(check->base);
    }
}

/* With no programs to be had, the command is one that init has built in. */
bool sandbox_check_runtime(struct launcher *launcher, enum runtime runtime, struct error *err)
{
    CLEANUP(check_close) struct check check = {0};
    const struct keeper_root root = {ROOT_LAYERS, runtime, .layer_count = 1,
                                     .layers = {EMPTY_LAYER}};
    const char *argv[] = {PLACE_COMMAND, "/tmp/check", "", "", "", "", NULL};
    if (!check_open(&check, launcher, err) || !import_empty_layer(&check)) {
        return false;
    }
    bool passed = check_run(&check, &root, argv);
    evict_empty_layer(&check);
    if (!passed) {
        struct error cause = *err;
        error_record(err, ERROR_SYSTEM, "the runtime %s does not work here (%s); %s",
                     runtime_names[runtime], cause.message,
                     remedies[runtime] ?: "take it out of worker.runtimes");
    }
    return passed;
}
