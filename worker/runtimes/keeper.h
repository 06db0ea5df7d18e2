/* The worker's end of one keeper, which has one sandbox at a time: ready, in use, or in the making.
 */
#pragma once

#include <event2/event.h>

#include "lib/wire/keeper.h"
#include "worker/runtimes/launcher.h"

struct keeper;

/* After KEEPER_FAILED nothing more comes. It may free the keeper. */
typedef void keeper_listener(void *context, struct keeper *keeper,
                             const struct keeper_reply *reply);

struct keeper {
    struct keeper_root root;
    struct keeper_limits limits; /* those that its sandbox has, or will have */
    int64_t layer_bytes;         /* for KEEPER_COMMIT */
    bool preparing;              /* KEEPER_READY is still to come */
    bool is_recycling;           /* and follows a job's sandbox */
    bool is_seeded;              /* it can serve no other tenant */
    int channel_fd;              /* to the ready sandbox, until its user takes it; or -1 */
    int gateway_fd;              /* the same, to its gateway */
    keeper_listener *listener;   /* whoever holds the keeper sets these two */
    void *context;
    int socket;
    struct event *readable;
};

/* Starts to make its first sandbox. */
struct keeper *keeper_open(struct event_base *base, struct launcher *launcher,
                           const struct keeper_open *order, struct error *err);

/* Sends KEEPER_SHOW or KEEPER_SEED. The deputy is a keeper like another, with its own listener. */
struct keeper *keeper_open_deputy(struct event_base *base, struct keeper *keeper,
                                  enum keeper_request_type type, const struct keeper_limits *limits,
                                  struct error *err);

/* The keeper destroys its sandbox and exits, in its own time. Accepts NULL. */
void keeper_free(struct keeper *keeper);

/* As keeper_free(). Returns its socket, which the keeper hangs up once its sandbox is dead. */
int keeper_dismiss(struct keeper *keeper);

/* Sends a request, with keeper->limits. A keeper that is gone is reported to the listener. */
void keeper_request(struct keeper *keeper, enum keeper_request_type type, int64_t deadline_ms);

/* Whether it has just sent KEEPER_EXPIRED or KEEPER_FAILED. All that is left is to free it. */
bool keeper_last_words(struct keeper *keeper, struct keeper_reply *reply);
