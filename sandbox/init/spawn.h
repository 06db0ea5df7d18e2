/*
 * A command of a live sandbox, on pipes or on a terminal. What it leaves in the background may keep
 * its output open, so after its exit the task lingers, and drops whatever still comes.
 */
#pragma once

#include "sandbox/init/command.h"
#include "sandbox/init/task.h"

extern const struct task_kind spawn_kind;

bool spawn_start(struct task *task, const struct work_cgroup *cgroup, const struct frame *frame,
                 struct error *err);
