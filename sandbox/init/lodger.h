/*
 * Init as a lodger: in a hosted sandbox, which another made and which has a PID 1 of its own. No
 * keeper is there, so init does what it can of a keeper's work itself.
 */
#pragma once

#include "sandbox/init/command.h"
#include "sandbox/init/task.h"

/* What had been counted when the command started. */
struct lodger {
    int64_t cpu_ns;
    int64_t oom_kills;
};

/*
 * As root. Returns only in a new process, which has what a launcher would have given it: its
 * folders, and its channel as descriptor 3. That channel is carried over stdin and stdout.
 */
bool lodger_move_in(struct error *err);

struct lodger lodger_take_reading(void);

/* Sends FRAME_USAGE, for a command that is over. */
void lodger_report(const struct lodger *before, const struct task *command,
                   struct channel *channel);

/* Sends the first, which says that init is ready. */
void lodger_greet(struct channel *channel);
