#include "worker/sandbox/check.h"

#include <glib.h>

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/net/gateway.h"
#include "worker/sandbox/gateway.h"
#include "worker/sandbox/internal.h"

#define CHECK_TIMEOUT_MS MINUTE_MS

struct check {
    struct event_base *base;
    struct sandbox *sandbox;
    const char *const *argv;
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

static bool run_check(struct launcher *launcher, const char *const *argv, bool has_network,
                      struct error *err)
{
    static const struct sandbox_events events = {on_ready, on_symptom, on_lost};
    const struct keeper_open order = {
        .root = {.kind = ROOT_HOST_TOOLS, .has_network = has_network},
        .limits = {.cpu_millis = 1000, .memory_bytes = 64 * MIB, .disk_bytes = MIB, .processes = 8},
    };
    struct check check = {.base = event_base_new(),
                          .argv = argv,
                          .has_network = has_network,
                          .gateway_fd = -1,
                          .err = err};
    if (!check.base) {
        return error_from_errno(err, "make an event loop");
    }
    struct sandbox_pool *pool = sandbox_pool_new(check.base, launcher, 0, on_symptom, NULL);
    check.sandbox =
        sandbox_take_ordered(pool, &order, clock_boot_ms() + CHECK_TIMEOUT_MS, &events, &check);
    event_base_dispatch(check.base);
    fd_close(&check.gateway_fd);
    sandbox_release(check.sandbox);
    sandbox_pool_free(pool);
    event_base_free(check.base);
    return check.passed;
}

bool sandbox_check_host(struct launcher *launcher, struct error *err)
{
    return run_check(launcher, (const char *[]){"/usr/bin/true", NULL}, false, err) ||
           error_wrap(err, "this host cannot run a sandbox");
}

bool sandbox_check_network(struct launcher *launcher, struct error *err)
{
    const char *argv[] = {"/usr/bin/bash", "-c", ": </dev/tcp/" LINK_RESOLVER "/53", NULL};
    return run_check(launcher, argv, true, err) ||
           error_wrap(err, "this host cannot give a sandbox a network");
}
