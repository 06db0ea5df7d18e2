/*
 * A blank can become a Python that imports some modules and then waits for the job: standby.py.
 * That is the template's program, so it is trusted no more than a command is.
 */
#pragma once

#include "lib/wire/message.h"
#include "sandbox/init/child.h"

/* In the blank, as its user: executes argv[0], to import the other words. Sets errno. */
void interpreter_execute(const char *const *argv);

/* Once its control socket is readable: whether it is ready, and has printed nothing. */
bool interpreter_is_ready(const struct child *interpreter, struct error *err);

/* Offers it a command with its own user and folder. True if it runs that. Blocks briefly. */
bool interpreter_takes(struct child *interpreter, const struct exec_message *message);

/* Kills it, and whatever it has started. */
void interpreter_dismiss(const struct child *interpreter);
