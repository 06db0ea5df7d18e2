/* One command of a live sandbox: its process, its record, and what is kept of its output. */
#pragma once

#include "schemas/command.h"
#include "worker/live/live.h"
#include "worker/live/transcript.h"

enum command_phase {
    COMMAND_STARTING,
    COMMAND_RUNNING,
    COMMAND_ENDED,
    COMMAND_REFUSED, /* it never ran, and has no record */
};

/* A command is held back while some listener is full, and none is hungry. */
enum appetite {
    APPETITE_NONE,
    APPETITE_FULL,
    APPETITE_HUNGRY,
};

struct command_listener {
    GList link;
    enum appetite appetite;

    /* There is output, room for input, or a new phase. It may leave, but not make others do so. */
    void (*stirred)(void *context);
    void *context;
};

/* Counted: by its sandbox's list, and by each listener. */
struct live_command {
    struct live *live;
    enum command_phase phase;
    int64_t id;
    json_t *record;
    size_t record_bytes;
    struct error *refusal; /* why it is COMMAND_REFUSED */
    struct transcript transcript;
    struct task *task; /* NULL once its process is gone */
    bool has_terminal, is_input_open;

    /* Private. */
    GQueue listeners;
    struct alarm *timeout;
    bool is_killed, has_timed_out;
    struct command_exit exit;
    int64_t earlier_oom_kills;
};

/* `hidden` is NULL, or more variables, which stay out of its record. NULL on failure. */
struct live_command *command_start(struct live *live, const struct command_order *order,
                                   json_t *hidden, struct error *err);

/* Its process must be gone, or abandoned. */
void command_release(void *command);

/* For when the sandbox stops. One that ran is then lost. */
void command_abandon(struct live_command *command);

/* The listener, which must not move, holds the command until it leaves. */
void command_listen(struct live_command *command, struct command_listener *listener);
void command_leave(struct live_command *command, struct command_listener *listener);

/* After a listener's appetite has changed. */
void command_pace(struct live_command *command);

/* These do nothing once its process is gone. A terminal's input stays open, and gets a ^D. */
void command_close_input(struct live_command *command);
void command_signal(struct live_command *command, int signal);
