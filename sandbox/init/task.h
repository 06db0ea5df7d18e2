/* One thing that init runs: a child, the processes that it starts, and its streams. */
#pragma once

#include <poll.h>

#include "lib/wire/flow.h"
#include "sandbox/init/child.h"
#include "sandbox/init/reporter.h"

#define TASK_OUTPUTS 2

/* Which processes are a task's. */
enum task_reach {
    REACH_CHILD,   /* its child alone: a transfer */
    REACH_SANDBOX, /* all but init: a command that runs by itself, and so needs no shepherd */
    REACH_FLOCK,   /* those below its child, which is a shepherd */
};

enum task_watch {
    TASK_WATCH_INPUT,
    TASK_WATCH_PROGRESS,
    TASK_WATCH_OUTPUTS,
    TASK_WATCHES = TASK_WATCH_OUTPUTS + TASK_OUTPUTS,
};

struct task {
    struct task *next;
    uint32_t id;
    enum task_reach reach;
    struct child child;
    struct reporter reporter;
    bool exited; /* its own process has; `status` says how */
    bool over;   /* and so has every process that it started */
    int status;
    struct inflow input;
    struct outflow outputs[TASK_OUTPUTS];
};

/* Its child, and a command's reporter, are still to be set. */
struct task *task_new(enum task_reach reach);
void task_free(struct task *task);

/* Connects its child's pipes to the streams of `id`. */
void task_open(struct task *task, uint32_t id);

/* Fills in what poll() is to wait for, and acts on what it found. */
void task_watch(const struct task *task, struct pollfd watches[TASK_WATCHES]);
void task_pump(struct task *task, const struct pollfd watches[TASK_WATCHES],
               struct channel *channel);

/* A frame for one of its streams. */
bool task_obey(struct task *task, const struct frame *frame, struct error *err);

/* After init has reaped what it could. */
void task_take_stock(struct task *task, bool is_init_childless);

/* Whether its processes are dead and its output is sent; and then, to report that. */
bool task_is_done(const struct task *task);
bool task_report_end(struct task *task, struct channel *channel, struct error *err);
