/*
 * One sandbox, from the pool to its teardown. Everything here belongs to the pool's event loop. No
 * callback fires from inside a call of this module, and none after sandbox_release().
 */
#pragma once

#include "worker/sandbox/pool.h"

struct sandbox;

/* Each fires at most once. */
struct sandbox_events {
    /* The limits are in force, and tasks may start. */
    void (*ready)(void *context);

    /* A process was killed for memory. The rest run on. Only sandbox_measure() is the last word,
     * and the only word of a live sandbox. May be NULL. */
    void (*out_of_memory)(void *context);

    /*
     * The sandbox could not be made, broke, or outlived its deadline. This fires in place of every
     * callback still pending (ready, a task's, a measure's), and tasks' descriptors are hung up.
     * It is mayfly that failed, not the job. All that is left to do is to release the sandbox.
     */
    void (*lost)(void *context, bool lease_expired, const struct error *err);
};

struct sandbox_usage {
    int64_t cpu_ms;
    int64_t peak_memory_bytes; /* page cache included */
    int64_t oom_kills;
    bool hit_process_limit;
    int64_t memory_bytes, cache_bytes, disk_bytes; /* at present; only of a live sandbox */
};

/*
 * Takes a warm sandbox, or starts a cold one. Never NULL: a failure comes as `lost`. The sandbox is
 * killed at `deadline_ms`, on the clock of clock_boot_ms(). `events` must outlive it.
 */
struct sandbox *sandbox_take(struct sandbox_pool *pool, struct layer_list layers,
                             const struct limits *limits, int64_t deadline_ms,
                             const struct sandbox_events *events, void *context);

/* Gives one that is ready, and has no task, to another holder, for whom `ready` fires again. */
void sandbox_hand_over(struct sandbox *sandbox, int64_t deadline_ms,
                       const struct sandbox_events *events, void *context);

/* Tasks run as this USER[:GROUP] of the template, which is borrowed. At first it is "": uid 1000.
 */
void sandbox_set_user(struct sandbox *sandbox, const char *user);

/*
 * Between tasks: ends the sandbox, and puts a helper in its place that sees what was written there.
 * After `done`, the only task that makes sense is sandbox_pack_changes().
 */
void sandbox_expose_changes(struct sandbox *sandbox, void (*done)(void *context), void *context);

/* After layer_import_into() has succeeded: makes the sandbox anew, on those files. */
void sandbox_restart(struct sandbox *sandbox, void (*done)(void *context), void *context);

/* After layer_export_start(): lets its processes go on. */
void sandbox_thaw(struct sandbox *sandbox);

/* After `ready`, of a sandbox with a network: the descriptor for gateway_new(). */
int sandbox_take_gateway(struct sandbox *sandbox);

/* Moves the deadline. Allowed at any time, before `ready` too. */
void sandbox_renew(struct sandbox *sandbox, int64_t deadline_ms);

/*
 * What the commands have used by some time after this call; transfers do not count. After `ready`.
 * Calls are answered in their order.
 */
void sandbox_measure(struct sandbox *sandbox,
                     void (*done)(void *context, const struct sandbox_usage *usage), void *context);

/*
 * Kills what runs, hangs up tasks' descriptors, cancels every pending callback and frees `sandbox`.
 * Teardown goes on in the background. Safe at any moment, inside a callback too. Accepts NULL.
 */
void sandbox_release(struct sandbox *sandbox);

/*
 * As sandbox_release(). Returns a descriptor, to be closed, that polls as POLLRDHUP once every
 * process of the sandbox is dead; or -1 if there never was one.
 */
int sandbox_abandon(struct sandbox *sandbox);
