/*
 * The tasks of a live sandbox, which run side by side and take their input as it comes. One that
 * init cannot start fails alone, with `done`. `events` must outlive the task.
 *
 * Each returns NULL on failure: ERROR_OVER_QUOTA if the sandbox has its fill of that kind.
 */
#pragma once

#include "lib/wire/message.h"
#include "worker/sandbox/task.h"

#define SPAWNS_MAX 256 /* and no more than its limit of processes */
#define ERRANDS_MAX 128
#define CONNECTIONS_MAX 512

/* All but `command.output` and `room` may be NULL. */
struct live_task_events {
    struct command_events command;

    /* Before any output: a spawn has been executed, or a connection, whose pid is 0, made. */
    void (*started)(void *context, int pid);

    /* task_has_room() has turned true. */
    void (*room)(void *context);

    /* A connection's peer has no more to send. */
    void (*output_ended)(void *context);

    /* In place of `exited`, for all but a spawn that has started. `err` is NULL on success. */
    void (*done)(void *context, const struct error *err);
};

/* A command. Its `exited` does not wait for what it leaves in the background. */
struct task *sandbox_spawn(struct sandbox *sandbox, const struct spawn_message *message,
                           const struct live_task_events *events, void *context, struct error *err);

/* A built-in of init, outside the commands' limits: see sandbox/init/errand.h. */
struct task *sandbox_errand(struct sandbox *sandbox, const struct exec_message *message,
                            const struct live_task_events *events, void *context,
                            struct error *err);

/* To that port of its loopback interface. If nothing listens, `done` has ECONNREFUSED. */
struct task *sandbox_connect(struct sandbox *sandbox, uint16_t port,
                             const struct live_task_events *events, void *context,
                             struct error *err);

/* A write never fails, and is dropped after the end. To stay bounded, wait while there is no room.
 */
void task_write(struct task *task, const void *data, size_t size);
bool task_has_room(const struct task *task);
void task_end_input(struct task *task);

/* To a spawn that has started. SIGKILL and SIGTERM go to all its tree, others to its process group.
 */
void task_signal(struct task *task, int signal);
void task_resize(struct task *task, struct terminal_size size);

/* Kills it, and fires no more of its callbacks. */
void task_abandon(struct task *task);
