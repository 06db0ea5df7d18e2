/* A thread that passes standard input, and a terminal's size, on to a command in a sandbox. */
#pragma once

#include "cli/sandbox/box.h"
#include "cli/sandbox/console.h"

struct feeder;

/*
 * Call it before any other thread starts. `console`, which is borrowed, is NULL unless the command
 * has a terminal.
 */
struct feeder *feeder_new(bool passes_stdin, struct console *console, struct error *err);

/*
 * Starts on a command that runs. If input goes astray it kills the command, which must not take a
 * part of its input for the whole.
 */
void feeder_start(struct feeder *feeder, const struct box *box, int64_t command);

/* Ends the thread. Fails if input went astray. */
bool feeder_stop(struct feeder *feeder, struct error *err);

/* For CLEANUP(): stops and frees *slot. */
void feeder_drop(struct feeder **slot);
