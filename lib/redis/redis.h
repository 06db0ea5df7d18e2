/* Redis on an event loop: pipelined commands, scripts and subscriptions. */
#pragma once

#include <event2/event.h>
#include <glib.h>

#include "config/settings.h"
#include "lib/redis/reply.h"
#include "lib/redis/words.h"

struct redis;

/*
 * Exactly one of `reply` and `err` is set, and only until the callback returns. After an
 * ERROR_UNAVAILABLE the command may or may not have run.
 */
typedef void redis_done(void *context, const struct redis_reply *reply, const struct error *err);

/*
 * Only checks the settings: it connects when there is something to send, and again after a loss.
 * A replica counts as a loss. A refused certificate or password is an ERROR_SYSTEM until the
 * settings have worked once, and an ERROR_UNAVAILABLE from then on.
 */
struct redis *redis_new(struct event_base *base, const struct redis_settings *settings,
                        struct error *err);

/* Fails the commands that are under way, and those that their callbacks send. */
void redis_free(struct redis *redis);

void redis_send(struct redis *redis, struct redis_words *words, redis_done *done, void *context);

/* Lua functions. Its name follows from its code, so that versions can run side by side. */
struct redis_library {
    char *name;
    GBytes *source;
};

/* `code` sees the name as LIBRARY, and registers each function as LIBRARY .. "_FUNCTION". */
void redis_library_init(struct redis_library *library, const char *prefix, const char *code);
void redis_library_clear(struct redis_library *library);

/* Calls a function with `words`, and loads its library first if Redis lacks it. */
void redis_run(struct redis *redis, const struct redis_library *library, const char *function,
               struct redis_words *words, redis_done *done, void *context);

/* `message` is NULL each time the subscription starts: messages before it may have been missed. */
typedef void redis_heard(void *context, const char *message);

/* Gives the connection over to one channel, and keeps it subscribed. Send nothing else on it. */
void redis_listen(struct redis *redis, const char *channel, redis_heard *heard, void *context);

/*
 * A subscriber cannot ask whether its server is still the master, and gets no READONLY. This has
 * `commands` keep asking, and makes `subscriber` connect again whenever `commands` has had to.
 * Either may be freed first.
 */
void redis_follow(struct redis *subscriber, struct redis *commands);

/* Channels are shared by a server's databases, so their names should hold this. */
int redis_database(const struct redis *redis);
