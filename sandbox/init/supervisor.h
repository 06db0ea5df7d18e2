/* What init keeps track of: its channel, its tasks, the blank, and the lanes that have started. */
#pragma once

#include "sandbox/init/command.h"
#include "sandbox/init/lodger.h"
#include "sandbox/init/task.h"

struct supervisor {
    struct channel channel;
    struct work_cgroup cgroup;
    struct task *tasks;
    struct task *blank; /* or NULL */
    bool is_preloaded;  /* the blank is an interpreter */
    struct lanes lanes;
    struct lodger *lodger; /* NULL for a PID 1 */
    bool reads_as_root;    /* the outputs, which another user than the usual one made */
};

/* What init has found out about the sandbox that it is in. */
struct setting {
    bool is_live;
    const struct lane_walls *walls;
};

/* Takes the channel, and forks the first blank unless the sandbox is live, or for lanes. */
bool supervisor_init(struct supervisor *supervisor, int channel_fd, struct work_cgroup cgroup,
                     struct setting setting, struct error *err);

/* A failure of any of these is the end of the sandbox. */
bool supervisor_obey(struct supervisor *supervisor, const struct frame *frame, struct error *err);
void supervisor_reap(struct supervisor *supervisor);

/* The blank's `awaited` has come: answers the FRAME_PRELOAD. */
void supervisor_greet_interpreter(struct supervisor *supervisor);

/* Passes on each task's input and progress, and reports those that are done. */
bool supervisor_advance(struct supervisor *supervisor, struct error *err);

/* Gives back the memory that a busy spell has left. */
void supervisor_trim(struct supervisor *supervisor);
