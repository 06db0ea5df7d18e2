/* A seeded walk through the webhooks' outbox, on real Redis. Nothing is sent to any receiver. */
#include "state/events.h"
#include "state/keeping.h"
#include "state/scripts.h"
#include "tests/unit/expect.h"

#define EVENTS 1200

struct walk {
    struct event_base *base;
    struct redis *redis;
    struct state *state;
    struct redis_library library;
    GRand *random;
    GPtrArray *flying, *told; /* of struct hook_try */
    int delivered, most_flying;
    bool is_answered;
    void (*check)(struct walk *walk, const struct redis_reply *reply);
};

#include "tests/unit/walk.h"

static void command(struct walk *walk, const char *line,
                    void (*check)(struct walk *, const struct redis_reply *))
{
    g_auto(GStrv) texts = g_strsplit(line, " ", -1);
    struct redis_words *words = redis_words();
    for (char **text = texts; *text; text++) {
        redis_add_text(words, *text);
    }
    redis_send(walk->redis, words, on_reply, walk);
    await(walk, check);
}

static const struct lua_file emit_script = {
    "emit", "#!lua\nevents.emit('p', 'schedule.missed', {id = 'x', tick_at = 1000}, args.text())"};

static void emit(struct walk *walk)
{
    g_autofree char *url =
        g_strdup_printf("https://%c.test/%c?%u", "aaabcd"[g_rand_int_range(walk->random, 0, 6)],
                        "aaabcdef"[g_rand_int_range(walk->random, 0, 8)], g_rand_int(walk->random));
    struct redis_words *words = state_words(walk->state);
    redis_add_text(words, url);
    redis_run(walk->redis, &walk->library, "emit", words, on_reply, walk);
    await(walk, NULL);
}

static int count_flying(const struct walk *walk, const char *url, const char *up_to)
{
    int count = 0;
    for (guint i = 0; i < walk->flying->len; i++) {
        const struct hook_try *other = walk->flying->pdata[i];
        count += strncmp(other->url, url, (size_t)(strstr(url, up_to) - url)) == 0;
    }
    return count;
}

static void note_taken(struct walk *walk, const struct redis_reply *reply)
{
    const struct redis_reply *items = state_hooks_take_read(reply).items;
    for (size_t i = 0; i < redis_count(items); i++) {
        struct hook_try *try = g_new(struct hook_try, 1);
        g_autoptr(GString) body = stored_event_format("p", hook_try_read(redis_at(items, i), try),
                                                      true, &(struct error){0});
        assert_contains(body->str,
                        "\"data\":{\"id\":\"x\",\"tick_at\":\"1970-01-01T00:00:01.000Z\"}");
        g_ptr_array_add(walk->flying, try);
        assert_in_range(count_flying(walk, try->url, "?"), 1, 16);
        assert_in_range(count_flying(walk, try->url, ".test"), 1, 48);
    }
    walk->most_flying = MAX(walk->most_flying, (int)walk->flying->len);
}

/* Half of the time, the last reports are told once more. */
static void report_and_take(struct walk *walk, int most)
{
    if (g_rand_boolean(walk->random)) {
        g_ptr_array_set_size(walk->told, 0);
    }
    for (; most > 0 && walk->flying->len > 0; most--) {
        struct hook_try *try = g_ptr_array_steal_index(
            walk->flying, (guint)g_rand_int_range(walk->random, 0, (int)walk->flying->len));
        try->error = g_rand_int_range(walk->random, 0, 4) == 0 ? g_strdup("no") : NULL;
        walk->delivered += !try->error;
        g_ptr_array_add(walk->told, try);
    }
    state_hooks_take(walk->state, walk->told, 512, HOUR_MS, on_reply, walk);
    await(walk, note_taken);
}

static void expect_zero(struct walk *walk, const struct redis_reply *reply)
{
    (void)walk;
    assert_int_equal(redis_number(reply), 0);
}

static void try_free(void *try)
{
    hook_try_clear(try);
    g_free(try);
}

TEST(each_event_is_delivered_once_within_the_bounds_and_leaves_nothing_behind)
{
    const char *shared = g_getenv("MAYFLY_TEST_REDIS_URL");
    assert_non_null(shared);
    g_autofree char *url = g_strdup_printf("%.*s/9", (int)(strrchr(shared, '/') - shared), shared);
    struct settings settings = {.retention_ms = HOUR_MS, .redis = {.url = url}};
    struct walk walk = {event_base_new(), .random = g_rand_new_with_seed(1),
                        .flying = g_ptr_array_new(),
                        .told = g_ptr_array_new_with_free_func(try_free)};
    walk.redis = redis_new(walk.base, &settings.redis, &(struct error){0});
    walk.state = state_new(walk.base, &settings, &(struct error){0});
    scripts_link(&walk.library, &emit_script, 1);
    command(&walk, "FLUSHDB", NULL);
    state_found_first(walk.state, "fleet", on_reply, &walk);
    await(&walk, NULL);
    for (int i = 0; i < EVENTS; i++) {
        emit(&walk);
        report_and_take(&walk, g_rand_int_range(walk.random, 0, 2));
    }
    while (walk.flying->len > 0) {
        report_and_take(&walk, 3);
    }
    assert_int_equal(walk.delivered, EVENTS);
    assert_int_equal(walk.most_flying, 128);
    command(&walk, "EXISTS mf:hooks:due mf:hooks:gates", expect_zero);
    state_free(walk.state);
    redis_free(walk.redis);
    redis_library_clear(&walk.library);
    g_ptr_array_unref(walk.flying);
    g_ptr_array_unref(walk.told);
    g_rand_free(walk.random);
    event_base_free(walk.base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_event_is_delivered_once_within_the_bounds_and_leaves_nothing_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
