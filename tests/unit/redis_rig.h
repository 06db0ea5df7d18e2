/*
 * A database of the tests' Redis that can be put back to an earlier copy. Include it after walk.h,
 * with a struct walk that also has `settings`, `state`, `redis`, `random`, `run` and `has_chores`.
 */
#pragma once

#include "lib/base/embed.h"
#include "state/attempts.h"
#include "state/keeping.h"

static const struct size whole = {1000000, 1024 * GIB, 4096 * GIB, RUNTIME_BIT(RUNTIME_NAMESPACE)};

static inline int pick(struct walk *walk, int count)
{
    return g_rand_int_range(walk->random, 0, count);
}

/* Consumes the words. */
static inline void command_words(struct walk *walk, char **words,
                                 void (*check)(struct walk *, const struct redis_reply *))
{
    struct redis_words *sent = redis_words();
    for (char **word = words; *word; word++) {
        redis_add_text(sent, *word);
    }
    g_strfreev(words);
    redis_send(walk->redis, sent, on_reply, walk);
    await(walk, check);
}

#define COMMAND(walk, check, ...) \
    command_words(walk, g_strdupv((char **)(const char *[]){__VA_ARGS__, NULL}), check)

EMBED_TEXT(copy_keys, "tests/unit/copy_keys.lua");

static inline void rig_copy(struct walk *walk)
{
    COMMAND(walk, NULL, "EVAL", copy_keys, "0", "mf:", "copy:");
}

/* Redis is then another run, which starts to settle at the next script. */
static inline void rig_roll_back(struct walk *walk)
{
    COMMAND(walk, NULL, "EVAL", copy_keys, "0", "copy:", "mf:");
    COMMAND(walk, NULL, "DEL", "mf:run", "mf:catalog-run", "mf:catalog-turn");
}

static inline void note_run(struct walk *walk, const struct redis_reply *reply)
{
    g_strlcpy(walk->run, state_upkeep_read(reply).run, sizeof walk->run);
    walk->has_chores = state_upkeep_read(reply).has_more;
}

static inline void rig_upkeep(struct walk *walk)
{
    do {
        state_upkeep(walk->state, &(struct announcement){"worker", "{}", whole, "ba5e"}, on_reply,
                     walk);
        await(walk, note_run);
    } while (walk->has_chores);
}

/* A new fleet with one worker, and a copy of that. */
static inline void rig_reset(struct walk *walk, guint32 seed)
{
    g_rand_set_seed(walk->random, seed);
    COMMAND(walk, NULL, "FLUSHDB");
    state_found_first(walk->state, "fleet", on_reply, walk);
    await(walk, NULL);
    rig_upkeep(walk);
    rig_copy(walk);
}

static inline void rig_open(struct walk *walk, int database)
{
    const char *shared = g_getenv("MAYFLY_TEST_REDIS_URL");
    assert_non_null(shared);
    char *url = g_strdup_printf("%.*s/%d", (int)(strrchr(shared, '/') - shared), shared, database);
    walk->settings =
        (struct settings){.retention_ms = HOUR_MS, .parked_bytes = GIB, .redis = {.url = url}};
    walk->base = event_base_new();
    walk->random = g_rand_new();
    struct error err;
    assert_ok(walk->redis = redis_new(walk->base, &walk->settings.redis, &err));
    assert_ok(walk->state = state_new(walk->base, &walk->settings, &err));
}

static inline void rig_close(struct walk *walk)
{
    state_free(walk->state);
    redis_free(walk->redis);
    g_rand_free(walk->random);
    event_base_free(walk->base);
    g_free((char *)walk->settings.redis.url);
}
