/* The tools of `mayfly mcp`. Each call has a thread and a client of its own, and may block. */
#pragma once

#include "cli/api.h"
#include "schemas/field.h"

/* What a tool's own fields are read into. Those that it lacks stay zero. */
struct arguments {
    const char *sandbox, *job, *path, *user, *signal;
    json_t *content;
    bool is_base64, background;
    int64_t command_id, offset, wait_ms;
};

struct tool_call {
    const struct tool *tool;
    struct api *api; /* is called off if the call is cancelled */
    const atomic_bool *is_cancelled;
    struct arguments arguments;
    json_t *document; /* the arguments that go to the API as they are */
    json_t *content;  /* the result's blocks: see content.h */
};

enum tool_effect {
    TOOL_READS,
    TOOL_ADDS,
    TOOL_MAY_DESTROY,
};

struct tool {
    const char *name;
    bool (*run)(struct tool_call *call, struct error *err);
    enum tool_effect effect;
    const char *description;
    const struct field *fields; /* of struct arguments, ending with {0}; or NULL */
    const struct table *table;  /* which describes the `passed` fields */
    const char *const *passed;  /* ends with NULL; or NULL */
    const char *route;          /* for a `run` that several share */
};

/* For a row of `fields` that is the API's to check, and goes into the call's document. */
extern const struct field_type field_passed;
#define FIELD_PASSED(key, like) .name = (key), .type = &field_passed, .item = &(like)

#define TOOL_FIELDS(...) .fields = ((const struct field[]){__VA_ARGS__, {0}})
#define TOOL_PASSES(from, ...) .table = (from), .passed = ((const char *const[]){__VA_ARGS__, NULL})

/* Under the minute after which clients tend to give up on a call. */
#define FIELD_WAIT                                                                              \
    {                                                                                           \
        FIELD_AS("wait", duration, arguments, wait_ms),                                         \
            .fallback = 45 * SECOND_MS, .max = 10 * MINUTE_MS,                                  \
            .help = "How long to wait for its end, such as \"2m\" or 0. It runs on after that." \
    }

#define FIELD_OFFSET                                                                \
    {                                                                               \
        FIELD(count, arguments, offset),                                            \
            .max = TIB, .help = "The first byte to give: an earlier `next_offset`." \
    }

/* Each ends with {0}. */
extern const struct tool job_tools[], sandbox_tools[];

/* For tools/list, as a new reference. */
json_t *tools_describe(void);

const struct tool *tools_find(const char *name);

/* The result of tools/call, as a new reference. `arguments` may be NULL. */
json_t *tool_run(const struct tool *tool, json_t *arguments, const atomic_bool *is_cancelled);

/* The same for a call that failed. */
json_t *tool_failure(const char *message);
