/* The children of init that become commands. */
#pragma once

#include <sys/resource.h>

#include "lib/wire/message.h"
#include "sandbox/init/child.h"
#include "sandbox/init/lane.h"

/* Open files, one for each hierarchy: a process that writes "0" to them is in the `work` cgroup. */
struct work_cgroup {
    int first_fd;
    int fd_count;
    rlim_t processes; /* where there is no cgroup: the most that its user may have; or 0 */
};

/* Forks the blank, which moves under the job's limits and waits to be told what to become. */
bool command_prepare(struct child *blank, const struct work_cgroup *cgroup, struct error *err);

/*
 * Hands it a FRAME_EXEC or a FRAME_PRELOAD. If the child then fails with ERROR_INVALID, the command
 * could not be executed, and errnum says why. Any other failure is the sandbox's.
 */
void command_start(const struct child *blank, const struct frame *frame);

/* Forks a shepherd, whose command runs in the lane. It fails in the same ways. */
bool command_start_lane(struct child *shepherd, const struct work_cgroup *cgroup,
                        const struct lane *lane, const struct exec_message *message,
                        struct error *err);

/*
 * Forks a shepherd for a live sandbox's command. Its control socket first gives the command's pid,
 * and hangs up once that has been executed, or has failed.
 */
bool command_spawn(struct child *shepherd, const struct work_cgroup *cgroup, int terminal_fd,
                   const struct exec_message *message, struct error *err);

/* It stays in init's cgroup, where it runs whatever the commands have used up. */
bool command_start_errand(struct child *child, const struct exec_message *message,
                          struct error *err);

/* Looks at what the command left behind, and sets `disk_full` and `nothing_to_collect`. */
void command_survey(struct exit_message *exit);
