/* The terminal on standard input, while it is lent to a command in a sandbox. For any thread. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <termios.h>

/* Starts zeroed. */
struct console {
    GMutex lock;
    bool is_raw, is_given_back;
    struct termios usual;
};

/* Passes each key on as it is typed. Does nothing without a terminal, or once it is given back. */
void console_take(struct console *console);

/* Restores it for good. */
void console_give_back(struct console *console);

/* {"cols", "rows"}, as a new reference. */
json_t *console_size(void);
