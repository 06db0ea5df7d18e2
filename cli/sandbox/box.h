/* The API's routes for live sandboxes, for `mayfly sandbox` and `mayfly mcp`. */
#pragma once

#include "cli/api.h"
#include "lib/base/units.h"
#include "schemas/field.h"

/* For what is answered only once files have moved: a create, a pause, a snapshot, an upload. */
#define SANDBOX_SILENCE_MS (30 * MINUTE_MS)

/* One sandbox, whose id has passed live_id_rule. */
struct box {
    struct api *api;
    const char *id;
    const char *user; /* as whom its files are used; or NULL */
};

/* Checks and borrows the id, and makes a client. Makes no request. `box` must start zeroed. */
bool box_open(struct box *box, const char *id, struct error *err);
void box_close(struct box *box);

/* Checks an order as submission_check() does a job. */
json_t *box_check_order(json_t *document, enum typing typing, struct error *err);

/* Is never repeated, since that could make two. */
bool box_create(struct api *api, const json_t *order, struct api_reply *reply, struct error *err);

/* The whole path of a route below the sandbox's own, such as "/pause". To be freed. */
char *box_path(const struct box *box, const char *route);

/* One request to such a route. Only a GET is repeated. */
bool box_call(const struct box *box, const char *method, const char *route, const json_t *body,
              struct api_reply *reply, struct error *err);

/* As api_start(), for a call whose `url` is such a route. */
struct http_client *box_start(const struct box *box, struct http_call call, struct error *err);

/* "/NAME?path=PATH&user=USER", as a new string. */
GString *box_file_route(const struct box *box, const char *name, const char *path);

/* Both give {"entry", "entries"}. The second also takes what is no folder, and lists nothing. */
bool box_stat(const struct box *box, const char *path, struct api_reply *reply, struct error *err);
bool box_list(const struct box *box, const char *path, struct api_reply *reply, struct error *err);

/* "/commands/NUMBER" and the suffix, to be freed. */
char *box_command_route(int64_t number, const char *suffix);

/* Sends a signal, such as "TERM" or "15", to a command. */
bool box_signal(const struct box *box, int64_t number, const char *signal_name, struct error *err);

/* Gets one line's object, borrowed. Returns false to fail the reading. */
typedef bool box_line_fn(void *context, json_t *line, struct error *err);

/*
 * Reads an answer of JSON Lines to its end. Passes over keep-alives, and fails with the message of
 * a line that is an error. `body` may be NULL, for a GET.
 */
bool box_read_lines(const struct box *box, const char *route, const json_t *body, box_line_fn *take,
                    void *context, struct error *err);

/* The output in one of a command's lines, as new bytes; NULL if it has none of that stream. */
GBytes *box_line_output(const json_t *line, const char *stream);
