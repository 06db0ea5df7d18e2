/* A TCP connection to a port of the sandbox's loopback interface. Init itself holds the socket. */
#pragma once

#include "sandbox/init/task.h"

extern const struct task_kind connection_kind;

bool connection_start(struct task *task, const struct frame *frame, struct error *err);
