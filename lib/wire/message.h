/* The payloads of the frames that start and end tasks. Every decoder takes hostile bytes. */
#pragma once

#include "lib/base/lanes.h"
#include "lib/wire/channel.h"

/* Who a command runs as unless it names another, and who owns /job. */
#define SANDBOX_USER_ID 1000
#define SANDBOX_ID_MAX 65535

/*
 * A command that init has built in, for a build's COPY and WORKDIR. Its words are TO, OWNER, MODE,
 * FROM and LONE_FILE, of which the last three may be empty. It makes the folder TO, and moves the
 * members of the folder FROM into it. If FROM is a file, or holds only LONE_FILE, and TO is no
 * folder and does not end with a slash, that file becomes TO. The folders that this empties go.
 */
#define PLACE_COMMAND "mayfly:place"

/* With this and a most of processes as its words, init runs in a hosted sandbox. */
#define INIT_HOSTED_OPTION "--hosted"

/* Reasons why a command did not start, beside errno's. */
#define START_NO_USER 254
#define START_NO_FOLDER 255

/* Where a command writes its progress, and how much of a line is kept. */
#define PROGRESS_PATH "/dev/progress"
#define PROGRESS_LINE_MAX 256

/* A lane's user is named by this and the lane's name. */
#define LANE_USER_PREFIX "lane-"
#define LANE_HOME "/tmp"

#define EXEC_TEXT_MAX ((size_t)1536 * 1024)
#define PACK_DEPTH_MAX 256

/* FRAME_EXEC and FRAME_ERRAND. The payload of FRAME_UNPACK is such a `user` alone, with its zero.
 */
struct exec_message {
    const char *user;        /* USER[:GROUP] of the template; "" is SANDBOX_USER_ID */
    const char *folder;      /* where it starts */
    const char *const *argv; /* ends with NULL, and has at least one word */
    const char *const *env;  /* ends with NULL */
    const char *lane;        /* the name of a new lane to run in, as its user; or "" or NULL */
    const char *const *new_folders; /* to make below /job first; ends with NULL, or is NULL */
};

/* ERROR_TOO_LARGE past EXEC_TEXT_MAX, ERROR_INVALID if there is no word. */
bool exec_message_encode(const struct exec_message *message, struct buffer *out, struct error *err);

/* The strings are borrowed from the cursor's bytes; the lists are the message's own. */
bool exec_message_decode(struct cursor in, struct exec_message *message, struct error *err);

/* Only for a decoded message. */
void exec_message_clear(struct exec_message *message);

/* The payloads of FRAME_CONNECT, FRAME_STARTED and FRAME_SIGNAL are a port, a pid and a signal. */

/* FRAME_RESIZE */
struct terminal_size {
    uint16_t cols, rows;
};

void terminal_size_encode(struct terminal_size size, struct buffer *out);
bool terminal_size_decode(struct cursor in, struct terminal_size *size, struct error *err);

/* FRAME_SPAWN. As for an errand, a folder that is empty or relative starts at the user's home. */
struct spawn_message {
    struct terminal_size terminal; /* of no columns for pipes */
    struct exec_message exec;
};

/* As for an exec_message. */
bool spawn_message_encode(const struct spawn_message *message, struct buffer *out,
                          struct error *err);
bool spawn_message_decode(struct cursor in, struct spawn_message *message, struct error *err);
void spawn_message_clear(struct spawn_message *message);

/* FRAME_PACK */
struct pack_message {
    uint32_t entries;
    uint32_t depth;
    int64_t bytes;
    bool is_layer; /* give out LAYER_MOUNT_POINT as a tar stream, in place of the outputs */
    bool is_whole; /* and leave neither the outputs out of it, nor holes unmarked */
};

void pack_message_encode(const struct pack_message *message, struct buffer *out);
bool pack_message_decode(struct cursor in, struct pack_message *message, struct error *err);

/* FRAME_EXITED */
struct exit_message {
    uint8_t start_errno;
    uint8_t code;
    uint8_t signal;
    bool disk_full;
    bool nothing_to_collect;
};

void exit_message_encode(const struct exit_message *message, struct buffer *out);
bool exit_message_decode(struct cursor in, struct exit_message *message, struct error *err);

/* FRAME_USAGE */
struct usage_message {
    int64_t cpu_ns, peak_memory_bytes;
    bool ran_out_of_memory;
};

void usage_message_encode(const struct usage_message *message, struct buffer *out);
bool usage_message_decode(struct cursor in, struct usage_message *message, struct error *err);

/* FRAME_BROKEN, and FRAME_DONE unless that is empty, which means success. */
void failure_encode(const struct error *failure, struct buffer *out);

/* The text comes out as UTF-8 without control characters, whatever was sent. */
bool failure_decode(struct cursor in, struct error *failure, struct error *err);
