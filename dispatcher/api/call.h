/*
 * One request to the API, from its handler to its answer. At any moment a call waits for one thing
 * (Redis, Kafka, a thread, its client, or a notice), so nothing ever has to be cancelled.
 */
#pragma once

#include "dispatcher/services.h"
#include "lib/http/server.h"
#include "schemas/key.h"
#include "schemas/pipeline.h"

/* A body is held as text, as a tree, packed, and in Kafka's buffer. */
#define CALL_MEMORY_PER_BODY_BYTE 8

struct call;

typedef void call_step(struct call *call);
typedef void call_body_step(struct call *call, json_t *document); /* which is borrowed */

/* Goes on with `admitted` if the caller may use a route of this scope; or fails the call. */
typedef void call_admission(struct call *call, enum scope needed, call_step *admitted);

/* Ends the call with call->status and this error, whose texts are UTF-8. */
typedef void call_refusal(struct call *call, const char *code, const struct error *err);

/* A protocol that the listener speaks: mayfly's own, or one of E2B's. */
struct dialect {
    const struct resource *const *resources; /* ends with NULL */
    const char *header;                      /* in which the caller's key or token comes */
    call_admission *admit;
    call_refusal *refuse;
};

/* What the call's key may do. */
struct grant {
    enum scope scope;
    json_t *secrets; /* the names of the only ones that its jobs may use; NULL for all */
};

struct call {
    struct services *services;
    struct http_request *request;
    const struct dialect *dialect;
    const struct resource *resource;
    const struct route *route;
    const char *project; /* its name; these three are set unless the route is open */
    struct project *policy;
    struct grant grant;
    char *id;            /* the route's {id}, decoded */
    char *part;          /* its {part} */
    char *path;          /* and its {path} */
    unsigned status;     /* of a good answer: 200 unless it is changed */
    int64_t deadline_ms; /* of waiting, on clock_boot_ms(); the router sets it from `wait` */
    void *work;          /* the handler's own: see call_start_work() */
    bool is_streaming;

    /* Private. */
    void (*clear_work)(void *work);
    int64_t began_us, reserved_bytes;
    GSList *watches;
    struct alarm *alarm;
    json_t *answer; /* to give once the catalog has a change */
    call_step *resume;
    call_body_step *body_step;
    struct parsing *parsing;
    bool has_news;
};

struct call *call_new(struct services *services, struct http_request *request,
                      const struct dialect *dialect);

/* Only for a handler that has finished call->request by itself. */
void call_free(struct call *call);

/* Gives the call a zeroed `work`. `clear`, which may be NULL, is called with it at the end. */
void *call_start_work(struct call *call, size_t size, void (*clear)(void *work));

/* Sets memory aside until the call ends, or fails because other calls hold too much. */
bool call_reserve(struct call *call, int64_t bytes, struct error *err);

/* Gives back what was set aside beyond `bytes`. */
void call_reserve_only(struct call *call, int64_t bytes);

/* Reads a JSON body of up to `limit` bytes, and goes on with `step` or fails the call. */
void call_read_json(struct call *call, int64_t limit, call_body_step *step);

/* The same, but no body stands for an empty object. */
void call_read_optional_json(struct call *call, int64_t limit, call_body_step *step);

/* Runs on a thread, and leaves what it makes in call->work. */
typedef bool call_parser(struct call *call, json_t *document, struct error *err);

/* As call_read_json(), for a body that would hold up the loop. Goes on with `parsed`. */
void call_parse_json(struct call *call, int64_t limit, call_parser *parse, call_step *parsed);

/* Reads the whole body, with memory set aside for parsing it. Fails the call if there is none. */
void call_read_body(struct call *call, int64_t limit, http_read_fn *callback);

/* ERROR_FORBIDDEN if the call's key may not use one of the secrets. Safe on any thread. */
bool call_may_use_secrets(const struct call *call, json_t *names, struct error *err);
bool call_may_run(const struct call *call, const struct job *job, struct error *err);
bool call_may_run_pipeline(const struct call *call, const struct pipeline *pipeline,
                           struct error *err);

/* For E2B's routes, which have no tables. Reads a query parameter into *value, which keeps its
 * value if there is none. */
bool call_number(const struct call *call, const char *name, int64_t min, int64_t max,
                 int64_t *value, struct error *err);

/* As call_number(), for one of `names`, which ends with NULL. */
bool call_choice(const struct call *call, const char *name, const char *const *names, int *index,
                 struct error *err);

/* Waiting. */

bool call_may_wait(const struct call *call);

/* Listens for notices of this kind about call->id. Do so before reading what may change. */
void call_watch(struct call *call, const char *kind);

/* Resumes once a notice has come since the last sleep, or call_may_wait() has become false. */
void call_sleep(struct call *call, call_step *resume);

/* Answering. */

/* The HTTP status that call_fail() gives for it. */
unsigned call_status_of(const struct error *err);

/* Starts an answer of users' bytes. Go on with http_request_send(), and then call_end(). */
void call_stream(struct call *call, const char *content_type, int64_t length, http_pull_fn *pull);

/* Each of these ends the call and frees it, and consumes the text or JSON that it is given. */
void call_reply_bytes(struct call *call, const char *content_type, const void *data, size_t size);
void call_reply_text(struct call *call, GString *json);
void call_reply(struct call *call, json_t *document);
void call_refuse(struct call *call, unsigned status, const char *code, const struct error *err);
void call_fail(struct call *call, const struct error *err);   /* breaks off a stream */
void call_fail_at_field(struct call *call, struct error err); /* with its field in the message */
void call_end(struct call *call);
