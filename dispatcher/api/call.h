/*
 * One request to the API, from its handler to its answer. At any moment a call waits for one thing
 * (Redis, Kafka, a thread, its client, or a notice), so nothing ever has to be cancelled.
 */
#pragma once

#include "dispatcher/services.h"
#include "lib/http/server.h"

struct call;

typedef void call_step(struct call *call);

struct call {
    struct services *services;
    struct http_request *request;
    const char *project;
    char *id;            /* the route's {id}, decoded */
    char *path;          /* and its {path} */
    unsigned status;     /* of a good answer: 200 unless it is changed */
    int64_t deadline_ms; /* of waiting, on clock_boot_ms() */
    void *work;          /* the handler's own: see call_start_work() */
    bool is_streaming;

    /* Private. */
    void (*clear_work)(void *work);
    int64_t reserved_bytes;
    GSList *watches;
    struct alarm *alarm;
    call_step *resume;
    bool has_news;
};

struct call *call_new(struct services *services, struct http_request *request);

/* Gives the call a zeroed `work`. `clear`, which may be NULL, is called with it at the end. */
void *call_start_work(struct call *call, size_t size, void (*clear)(void *work));

/* Sets memory aside until the call ends, or fails because other calls hold too much. */
bool call_reserve(struct call *call, int64_t bytes, struct error *err);

/* Gives back what was set aside beyond `bytes`. */
void call_reserve_only(struct call *call, int64_t bytes);

/* Reads a query parameter into *value, which keeps its value if there is none. */
bool call_number(const struct call *call, const char *name, int64_t min, int64_t max,
                 int64_t *value, struct error *err);

/* As call_number(), for one of `names`, which ends with NULL. */
bool call_choice(const struct call *call, const char *name, const char *const *names, int *index,
                 struct error *err);

/* Waiting. */

/* Sets the deadline from the parameter `wait`. */
bool call_read_wait(struct call *call, struct error *err);
bool call_may_wait(const struct call *call);

/* Listens for notices of this kind about call->id. Do so before reading what may change. */
void call_watch(struct call *call, const char *kind);

/* Resumes once a notice has come since the last sleep, or call_may_wait() has become false. */
void call_sleep(struct call *call, call_step *resume);

/* Answering. */

/* Starts an answer of users' bytes. Go on with http_request_send(), and then call_end(). */
void call_stream(struct call *call, const char *content_type, int64_t length, http_pull_fn *pull);

/* Each of these ends the call and frees it, and consumes the text or JSON that it is given. */
void call_reply_text(struct call *call, GString *json);
void call_reply(struct call *call, json_t *document);
void call_refuse(struct call *call, unsigned status, const char *code, const struct error *err);
void call_fail(struct call *call, const struct error *err); /* breaks off a stream */
void call_end(struct call *call);
