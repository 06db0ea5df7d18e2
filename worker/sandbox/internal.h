/* What the files of this folder share, and nobody else needs. */
#pragma once

#include <glib.h>

#include "lib/wire/flow.h"
#include "worker/runtimes/keeper.h"
#include "worker/sandbox/task.h"

#define OUTPUT_STREAMS 2

struct task {
    struct sandbox *sandbox;
    enum frame_type kind; /* the frame that started it */
    bool runs_alone;
    bool has_started; /* a spawn or a connection */
    uint32_t id;
    const struct command_events *events;
    const struct live_task_events *live_events; /* or NULL */
    transfer_done *done;
    void *context;

    struct outflow input;
    struct buffer unsent_input;
    bool is_input_open; /* more may follow `unsent_input` */
    struct inflow outputs[OUTPUT_STREAMS];
    bool is_paused;
    struct event *pipe_event; /* for the caller's pipe, if there is one */

    /* A transfer that is over in the sandbox may still have bytes to hand to its reader. */
    bool over;
    struct error failure; /* of kind 0 for none */
};

enum sandbox_phase {
    SANDBOX_STARTING,
    SANDBOX_READY,
    SANDBOX_ENDED, /* lost, or released */
};

struct sandbox {
    struct sandbox_pool *pool;
    struct keeper *keeper;
    int knell_fd; /* the socket of a keeper that has been dismissed, or -1 */
    enum sandbox_phase phase;
    struct keeper_limits limits;
    int64_t deadline_ms;
    const struct sandbox_events *events;
    void *context;

    struct event *announcement; /* of `ready`, or of `failure` if there is no keeper */
    struct error failure;

    const char *user;
    struct channel channel;
    struct event *readable;
    struct event *writable;
    GQueue tasks;
    uint32_t last_task_id;

    GQueue measurers;
    guint measuring; /* so many of the first are answered by the request that is out */
    void (*committed)(void *context);
    void (*restarted)(void *context); /* fires in place of `ready` */
    void *request_context;
};

/* pool.c */

struct event_base *pool_base(const struct sandbox_pool *pool);
bool pool_make_order(struct layer_list layers, const struct limits *limits,
                     struct keeper_open *order, struct error *err);

/* An idle keeper that suits the order, or else a new one. The caller sets its listener. */
struct keeper *pool_take(struct sandbox_pool *pool, const struct keeper_open *order,
                         struct error *err);
void pool_give_back(struct sandbox_pool *pool, struct keeper *keeper);

/* Frees the idle keepers that have this layer. */
void pool_forget_layer(struct sandbox_pool *pool, const char *digest);
struct launcher *pool_launcher(const struct sandbox_pool *pool);

/* sandbox.c */

/* As sandbox_take(), for any kind of root. */
struct sandbox *sandbox_take_ordered(struct sandbox_pool *pool, const struct keeper_open *order,
                                     int64_t deadline_ms, const struct sandbox_events *events,
                                     void *context);

/*
 * As sandbox_take(), for a helper beside a live sandbox that is ready. See KEEPER_SHOW and
 * KEEPER_SEED. It is lost when that sandbox ends, thaws, restarts or gets another.
 */
struct sandbox *sandbox_take_helper(struct sandbox *live, enum keeper_request_type type,
                                    const struct keeper_limits *limits, int64_t deadline_ms,
                                    const struct sandbox_events *events, void *context);

/* Publishes the layer of a ROOT_IMPORT sandbox. It fires `done`, or `lost`. */
void sandbox_commit(struct sandbox *sandbox, int64_t bytes, void (*done)(void *context),
                    void *context);

/* Sends the frames that are queued, now or when the socket has room. */
void sandbox_flush(struct sandbox *sandbox);

/* task.c */

/* Adds it to the sandbox, or returns NULL. Then task_begin() sends the frame that starts it. */
struct task *task_new(struct sandbox *sandbox, enum frame_type kind, bool runs_alone, void *context,
                      struct error *err);
void task_begin(struct task *task, const struct buffer *payload);

/* Queues as much of these bytes as may be sent now, and returns their count. */
size_t task_send_input(struct task *task, const uint8_t *data, size_t size);

/* As sandbox_exec(). Unless it is -1, `input_fd` is a pipe to read stdin from, which this closes.
 */
struct task *task_exec_reading(struct sandbox *sandbox, const struct command *command, int input_fd,
                               const struct command_events *events, void *context,
                               struct error *err);

/* Fails if init has broken the protocol. May fire a callback, which may release the sandbox. */
bool task_receive(struct sandbox *sandbox, const struct frame *frame, struct error *err);

/* Ends the first task as killed, with its sandbox gone, if it is a job's command. Fires as that. */
bool task_collapse(struct sandbox *sandbox);

/* Takes it from its sandbox, hangs up its descriptors, and fires nothing. */
void task_free(struct task *task);
