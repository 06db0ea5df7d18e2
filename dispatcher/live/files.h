/*
 * A call that is answered by a file errand in the sandbox call->id, for /v1/sandboxes and for E2B's
 * routes alike. Memory stays the same at any size, and nothing that the sandbox says is trusted.
 */
#pragma once

#include "dispatcher/api/call.h"
#include "lib/link/stream.h"
#include "lib/wire/files.h"

/* sandbox/init/files/verbs.h says what each verb takes and gives. */
struct errand_request {
    const char *verb; /* as "mayfly:read" */
    const char *user; /* NULL for the sandbox's own */
    bool is_mighty;   /* see FILE_ERRAND_MIGHTY */
    struct file_order order;
    bool peeks; /* and so wakes no sandbox */
};

/* NULL if the order is past a limit. */
struct stream *errand_open(struct call *call, const struct errand_request *request,
                           struct error *err);

struct errand;

/* How an errand's frames become the answer. Its functions add to errand->text. */
struct errand_form {
    const char *content_type;
    size_t state_size;
    void (*clear_state)(void *state); /* may be NULL */

    bool (*take)(struct errand *errand, const struct file_frame *frame, struct error *err);

    /* Once the errand has ended well. May be NULL. */
    bool (*finish)(struct errand *errand, struct error *err);

    bool needs_frame;             /* an answer without any is a fault */
    const char *opening, *ending; /* of the text; may be NULL */

    /* If set, it is the answer when the path does not exist. */
    const char *if_missing;

    /* JSON Lines: sent as they come, with `{}` when all is quiet, and an error as the last. */
    bool is_lines;
};

/* It is the call's work. */
struct errand {
    struct call *call;
    const struct errand_form *form;
    void *state;   /* the form's own, zeroed at first */
    size_t frames; /* how many the form has taken before this one */
    GString *text; /* of the answer, and not yet sent */

    /* A form may change these before its text grows long. */
    const char *content_type;
    int64_t length;

    /* Private. */
    struct stream *stream;
    struct file_decoder decoder;
    GBytes *piece, *chunk;
    struct cursor unread; /* of `piece` */
    struct upload_feed *feed;
    struct alarm *alarm;
    struct error failure; /* of kind 0 for none */
    bool is_pulled, is_over, has_put_end;
};

/*
 * Starts it, and ends the call when it is over: with a whole reply if the answer is short, and else
 * with a stream, which a failure breaks off. Returns NULL if it has failed the call already.
 */
struct errand *errand_start(struct call *call, const struct errand_request *request,
                            const struct errand_form *form);

/* For forms. */

/* Consumes `value`, and adds it after `prefix`. */
void errand_add_json(struct errand *errand, const char *prefix, json_t *value);

/* Adds the bytes of the FILE_FRAME_DATA in hand. */
void errand_add_data(struct errand *errand, struct cursor data);

/* To the errand's input. Nothing is put after the end. */
void errand_put(struct errand *errand, const struct file_frame *frame);
void errand_put_end(struct errand *errand);

/* Fails, unless `holds`, because the sandbox has broken the protocol. */
bool errand_expect(bool holds, struct error *err);

/* Lets the errand tidy up, and then fails the call. */
void errand_give_up(struct errand *errand, const struct error *err);

/* Against FILE_PATH_MAX. Accepts NULL. */
bool files_check_path(const char *path, struct error *err);

/* With U+FFFD for each byte that is not UTF-8. */
json_t *files_text(const char *bytes);

/* The last step of its path, likewise. */
json_t *files_name(const struct file_facts *facts);

/* In RFC 3339, and so within the years that this can write. */
json_t *files_modified_at(const struct file_facts *facts);

/* These end the call with a regular file, heeding Range, and with a folder's contents as a tar. */
void files_download(struct call *call, struct errand_request request, const char *content_type);
void files_download_tar(struct call *call, struct errand_request request);
