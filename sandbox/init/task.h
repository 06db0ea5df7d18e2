/* One thing that init runs: a child, the processes that it starts, and its streams. */
#pragma once

#include <poll.h>

#include "lib/wire/flow.h"
#include "sandbox/init/child.h"
#include "sandbox/init/reporter.h"

#define TASK_OUTPUTS 2

/* No output is read while this much waits for the channel, and one turn adds about as much. */
#define TURN_BYTES ((size_t)256 * 1024)

/* Which processes are a task's. */
enum task_reach {
    REACH_CHILD,   /* its child alone, if it has one: a transfer, an errand or a connection */
    REACH_SANDBOX, /* all below init: a command that runs by itself, and so needs no shepherd */
    REACH_FLOCK,   /* those below its child, which is a shepherd */
};

enum task_watch {
    TASK_WATCH_START,
    TASK_WATCH_INPUT,
    TASK_WATCH_PROGRESS,
    TASK_WATCH_OUTPUTS,
    TASK_WATCHES = TASK_WATCH_OUTPUTS + TASK_OUTPUTS,
};

struct task;

/* How one kind of task differs from the others. */
struct task_kind {
    enum task_reach reach;
    bool runs_alone;

    /* Acts on a frame that is about the whole task. */
    bool (*steer)(struct task *task, const struct frame *frame, struct error *err);

    /* The child's control socket has what `awaited` asks for, or has hung up. */
    void (*greet)(struct task *task, struct channel *channel);

    /* An output has bytes, of which it is to send about `share` at most, or has hung up. */
    void (*pump)(struct task *task, struct outflow *output, size_t share, struct channel *channel);

    /* After each turn: sends the task's last frame if that is due, and then sets `is_spent`. */
    bool (*advance)(struct task *task, struct channel *channel, struct error *err);
};

extern const struct task_kind command_kind, lane_kind, transfer_kind, errand_kind;

struct task {
    struct task *next;
    uint32_t id;
    const struct task_kind *kind;
    struct child child;
    struct reporter reporter;
    bool exited;     /* its own process has; `status` says how */
    bool over;       /* and so has every process that it started */
    bool was_killed; /* by the worker's order */
    int status;
    struct inflow input;
    struct outflow outputs[TASK_OUTPUTS];
    short awaited;    /* events of poll(), until it has started; or 0 */
    bool is_reported; /* the worker has heard of its end, and its id means nothing now */
    bool is_spent;    /* it is only to be freed */

    /* Of a spawn */
    pid_t command_pid;
    int terminal_fd;
    bool is_winding_up;
    size_t last_bytes[TASK_OUTPUTS]; /* still to send, while it winds up */

    /* Of a connection */
    uint16_t port;
    size_t addresses_tried;
};

/* Its child, and a command's reporter, are still to be set. */
struct task *task_new(const struct task_kind *kind);
void task_free(struct task *task);

/* Connects its child's pipes to the streams of `id`. */
void task_open(struct task *task, uint32_t id);

/* Fills in what poll() is to wait for, and acts on what it found. */
void task_watch(const struct task *task, const struct channel *channel,
                struct pollfd watches[TASK_WATCHES]);
void task_pump(struct task *task, const struct pollfd watches[TASK_WATCHES], size_t share,
               struct channel *channel);

/* A frame for one of its streams. */
bool task_obey(struct task *task, const struct frame *frame, struct error *err);

/* After init has reaped what it could. */
void task_take_stock(struct task *task, bool is_init_childless);

/* The rest is for the kinds. */

/* Takes FRAME_TERMINATE and FRAME_KILL. */
bool task_steer_command(struct task *task, const struct frame *frame, struct error *err);

/* Sends what a pipe has. */
void task_pump_pipe(struct task *task, struct outflow *output, size_t share,
                    struct channel *channel);

/* These send its last frame. `failure` may be NULL. */
void task_report_done(struct task *task, const struct error *failure, struct channel *channel);
void task_report_exit(struct task *task, struct exit_message exit, struct channel *channel);
