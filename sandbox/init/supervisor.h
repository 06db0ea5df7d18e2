/* What init keeps track of: its channel, the blank, and one task at a time. */
#pragma once

#include "lib/wire/flow.h"
#include "sandbox/init/command.h"

#define TASK_OUTPUTS 2

struct task {
    enum frame_type kind; /* the frame that started it, or 0 while there is no task */
    uint32_t id;
    struct child child;
    bool exited; /* its own process has; `status` says how */
    bool over;   /* and so has every process that it started */
    int status;
    struct inflow input;
    struct outflow outputs[TASK_OUTPUTS];
};

struct supervisor {
    struct channel channel;
    struct work_cgroup cgroup;
    struct child blank;
    struct task task;
    bool reads_as_root; /* the outputs, which another user than the usual one made */
};

/* Takes the channel, and forks the first blank. */
bool supervisor_init(struct supervisor *supervisor, int channel_fd, struct work_cgroup cgroup,
                     struct error *err);

/* A failure of any of these is the end of the sandbox. */
bool supervisor_obey(struct supervisor *supervisor, const struct frame *frame, struct error *err);
void supervisor_reap(struct supervisor *supervisor);

/* Reports the end of the task, if its processes are dead and its output is sent. */
bool supervisor_conclude(struct supervisor *supervisor, struct error *err);
