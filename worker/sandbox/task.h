/*
 * What a sandbox can be asked to do: run a command, take files in, give files out. Tasks start
 * after `ready`. Commands in lanes run side by side, and any other task by itself; the next may
 * start from inside the last one's final callback.
 *
 * Descriptors handed out here are blocking pipes, for use on another thread. The caller owns and
 * closes them. When the task ends, or the sandbox is lost or released, the other end is closed, so
 * a blocked thread wakes with EPIPE or the end of input.
 *
 * A call that fails (out of descriptors, a command too long) starts nothing and fires no callback.
 */
#pragma once

#include "lib/wire/entry.h"
#include "worker/sandbox/sandbox.h"

struct task;

enum output_stream {
    OUTPUT_STDOUT,
    OUTPUT_STDERR,
};

struct command {
    const char *const *argv; /* ends with NULL; argv[0] is looked up in the PATH of `env` */
    const char *const *env;  /* "NAME=value", ends with NULL; the whole environment */
    bool as_root;            /* root of the sandbox only, whoever the sandbox's user is */
    const char *folder;      /* where it starts; NULL for /job */
    const void *input;       /* all of stdin, copied; NULL for none */
    size_t input_size;
    int *input_fd;    /* if not NULL, gets a descriptor to write stdin to, in place of `input` */
    const char *lane; /* in a sandbox that `has_lanes`: the name of a new one to run in; or NULL */
    const char *const *new_folders; /* to make below /job first; ends with NULL, or is NULL */
};

struct command_exit {
    int start_errno; /* an errno or a START_ code: the command never ran, and `code` and `signal`
                        mean nothing */
    int code;        /* -1 if a signal ended it */
    int signal;      /* or 0 */
    bool disk_full;  /* next to no bytes or inodes were left; it matters if the command failed */
    bool nothing_to_collect; /* /job/out is empty and there is no /job/result.json */
    bool has_collapsed;      /* the sandbox went with it: it can be measured, and no more */
};

struct command_events {
    /* Some bytes, borrowed. */
    void (*output)(void *context, enum output_stream stream, const void *data, size_t size);

    /* Once, after all output, when every process that the command started is dead. */
    void (*exited)(void *context, const struct command_exit *exit);

    /*
     * The newest line written to PROGRESS_PATH: any bytes, borrowed. The next is due only after
     * task_ask_progress(), or just before `exited`. May be NULL.
     */
    void (*progress)(void *context, const char *line, size_t size);
};

/*
 * Runs a command. argv and env may total 1.5 MiB. `events` must outlive the task, which is the
 * sandbox's, and is gone once `exited` fires or the sandbox ends. NULL on failure.
 */
struct task *sandbox_exec(struct sandbox *sandbox, const struct command *command,
                          const struct command_events *events, void *context, struct error *err);

/*
 * While its output is paused a command gets no more credit, and soon blocks. Up to 256 KiB of each
 * stream still arrive. `exited` waits for paused output, also after a kill.
 */
void task_pause_output(struct task *task, bool paused);

void task_ask_progress(struct task *task);

/* SIGTERM to every process of a command; nothing to a transfer. */
void task_terminate(struct task *task);

/* SIGKILL to every process of the task. Its final callback still fires. */
void task_kill(struct task *task);

/* The same, for each task that the sandbox has. */
void sandbox_terminate(struct sandbox *sandbox);
void sandbox_kill(struct sandbox *sandbox);

/*
 * `err` is NULL on success. Otherwise:
 *   err->errnum == ENOSPC   the job's disk is full
 *   ERROR_TOO_LARGE         a pack went past one of its bounds
 *   ERROR_INVALID           the files are at fault (a path runs through a file), or the stream is
 *   ERROR_SYSTEM            mayfly or its host failed
 */
typedef void transfer_done(void *context, const struct error *err);

/*
 * Starts the Python at argv[0], which imports the modules that the other words name. After `done`
 * it runs the next command, if it can do so as a cold start would. Only argv and env count.
 */
bool sandbox_preload(struct sandbox *sandbox, const struct command *command, transfer_done *done,
                     void *context, struct error *err);

/*
 * Returns a descriptor to write an entry stream to, or -1. Its files, directories and symbolic
 * links are made below /job, as the user, with missing parents; a later file replaces an earlier.
 */
int sandbox_unpack(struct sandbox *sandbox, transfer_done *done, void *context, struct error *err);

struct pack_bounds {
    uint32_t entries; /* of any kind, directories too */
    uint32_t depth;   /* steps in a path below /job/out; 256 at most */
    int64_t bytes;    /* the sum of apparent sizes */
};

/*
 * Returns a descriptor to read an entry stream from, or -1. Paths are relative to /job: first
 * "result.json" if there is one, then "out/..." in no set order. Only ENTRY_FILE and ENTRY_SKIPPED
 * appear ("out" itself is skipped if it is no directory). A lane's are "result.json/LANE" and
 * "out/LANE/...". A pack that fails has no ENTRY_END, and
 * `done` says why; `done` may fire while the last bytes are still in the pipe. The stream comes
 * from the sandbox, so its reader must hold it to the bounds again, and expect a path twice.
 */
int sandbox_pack(struct sandbox *sandbox, const struct pack_bounds *bounds, transfer_done *done,
                 void *context, struct error *err);

/*
 * In a helper that sees a sandbox's changes: as sandbox_pack(), for a tar stream of them. Unless it
 * `is_whole`, a job's outputs are left out and holes are filled.
 */
int sandbox_pack_changes(struct sandbox *sandbox, bool is_whole, transfer_done *done, void *context,
                         struct error *err);

/* How long the files of such a disk may take to move. A guest could draw that out for ever. */
int64_t transfer_patience_ms(int64_t disk_bytes);
