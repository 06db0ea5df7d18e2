#include <unistd.h>

#include "config/settings.h"
#include "lib/base/units.h"
#include "tests/unit/expect.h"

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

struct fixture {
    char *path;
    struct settings settings;
};

static int set_up(void **state)
{
    g_auto(GStrv) names = g_listenv();
    for (char **name = names; *name; name++) {
        if (g_str_has_prefix(*name, "MAYFLY_")) {
            g_unsetenv(*name);
        }
    }
    struct fixture *f = *state = g_new0(struct fixture, 1);
    return close(g_file_open_tmp("settings-XXXXXX.yaml", &f->path, NULL));
}

static int tear_down(void **state)
{
    g_autofree struct fixture *f = *state;
    g_autofree char *path = f->path;
    settings_clear(&f->settings);
    return unlink(path);
}

/* With no text, there is no file. */
static bool load(struct fixture *f, const char *text, struct error *err)
{
    settings_clear(&f->settings);
    assert_true(!text || g_file_set_contents(f->path, text, -1, NULL));
    return settings_load(&f->settings, text ? f->path : NULL, err);
}

static void a_variable_beats_the_file_which_beats_the_default(void **state)
{
    struct fixture *f = *state;
    struct error err;
    g_setenv("MAYFLY_WORKER_LEASE", "5s", TRUE);
    g_setenv("MAYFLY_WORKER_WARM", "", TRUE);
    g_setenv("MAYFLY_S3_SECRET_KEY", "null", TRUE);
    assert_ok(load(f, "log_level: debug\nworker:\n  lease: 1m\n  warm: 0\ns3:\n", &err));
    assert_int_equal(f->settings.worker.lease_ms, 5 * SECOND_MS);
    assert_int_equal(f->settings.worker.warm, 0);
    assert_int_equal(f->settings.log_level, LOG_LEVEL_DEBUG);
    assert_string_equal(f->settings.s3.secret_key, "null");
    assert_string_equal(f->settings.s3.bucket, "mayfly");
    assert_null(f->settings.kafka.brokers);
}

static void a_mistake_in_the_file_is_given_with_its_line(void **state)
{
    struct error err;
    assert_fails(load(*state, "kafka:\n  prefix: a\n  brokres: b\n", &err), ERROR_INVALID,
                 ".yaml:3: kafka.brokres: unknown field; did you mean \"brokers\"?");
    assert_fails(load(*state, "\nworker: 5\n", &err), ERROR_INVALID, ".yaml:2: worker: must be");
    assert_fails(load(*state, "- a\n", &err), ERROR_INVALID, ".yaml:1: must be a mapping");
    assert_fails(load(*state, "a: b\n c: d\n", &err), ERROR_INVALID, ".yaml: line 2");
}

static void a_mistake_in_a_variable_is_given_with_its_name(void **state)
{
    struct error err;
    g_setenv("MAYFLY_KAFKA_PARTITIONS", "many", TRUE);
    assert_fails(load(*state, NULL, &err), ERROR_INVALID, "MAYFLY_KAFKA_PARTITIONS: \"many\"");
    assert_fails(load(*state, "kafka: {partitions: 2}", &err), ERROR_INVALID,
                 "MAYFLY_KAFKA_PARTITIONS: \"many\"");
}

static void a_key_that_is_refused_is_not_repeated(void **state)
{
    struct error err;
    g_setenv("MAYFLY_API_KEY", "a-real-key-with-a-stray-space ", TRUE);
    assert_fails(load(*state, NULL, &err), ERROR_INVALID, "is not a key");
    assert_null(strstr(err.message, "a-real-key"));
}

static void previews_are_kept_apart_from_the_api(void **state)
{
    static const char *const refused[][2] = {
        {"{public_url: 'https://a.test', preview_domain: a.test}", "a domain apart"},
        {"{public_url: 'https://A.test.:8/', preview_domain: p.a.test}", "a domain apart"},
        {"{public_url: 'https://api.a.test', preview_domain: a.test}", "a domain apart"},
        {"{public_url: 'http://80-abc.localhost'}", "a domain apart"},
        {"{preview_domain: 'a.test:80'}", "is not a domain"},
        {"{preview_domain: 127.0.0.1}", "is not a domain"},
    };
    struct error err;
    for (size_t i = 0; i < G_N_ELEMENTS(refused); i++) {
        assert_fails(load(*state, refused[i][0], &err), ERROR_INVALID, refused[i][1]);
    }
    assert_ok(load(*state, "{public_url: 'http://localhost:7700'}", &err));
    assert_ok(load(*state, "{public_url: 'https://a.test', preview_domain: not-a.test}", &err));
}

static void a_file_that_is_missing_or_huge_is_refused(void **state)
{
    struct fixture *f = *state;
    struct error err;
    g_autofree char *missing = g_strconcat(f->path, ".missing", NULL);
    assert_fails(settings_load(&f->settings, missing, &err), ERROR_INVALID, missing);
    g_autofree char *huge = g_strnfill(MIB + 1, '#');
    assert_fails(load(f, huge, &err), ERROR_TOO_LARGE, "1MiB");
}

static void the_example_gives_the_defaults_with_or_without_its_comment_marks(void **state)
{
    struct fixture *f = *state;
    g_autofree char *example = settings_example();
    g_autoptr(GRegex) mark = g_regex_new("#(?=\\w+:)", 0, 0, NULL);
    g_autofree char *spelled_out = g_regex_replace(mark, example, -1, 0, "", 0, NULL);
    assert_contains(spelled_out, "\n  lease: \"30s\"\n");
    const char *const texts[] = {NULL, example, spelled_out};
    json_auto_t *loaded = json_array();
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        struct error err;
        assert_ok(load(f, texts[i], &err));
        json_array_append_new(loaded, table_write(&settings_table, &f->settings, json_object()));
        assert_true(json_equal(json_array_get(loaded, 0), json_array_get(loaded, i)));
    }
}

TEST(a_required_setting_says_how_to_give_it)
{
    struct error err;
    assert_ok(settings_require("set", "redis.url", &err));
    assert_fails(settings_require(NULL, "redis.url", &err), ERROR_INVALID, "MAYFLY_REDIS_URL");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(a_variable_beats_the_file_which_beats_the_default),
        WITH_FIXTURE(a_mistake_in_the_file_is_given_with_its_line),
        WITH_FIXTURE(a_mistake_in_a_variable_is_given_with_its_name),
        WITH_FIXTURE(a_key_that_is_refused_is_not_repeated),
        WITH_FIXTURE(previews_are_kept_apart_from_the_api),
        WITH_FIXTURE(a_file_that_is_missing_or_huge_is_refused),
        WITH_FIXTURE(the_example_gives_the_defaults_with_or_without_its_comment_marks),
        cmocka_unit_test(a_required_setting_says_how_to_give_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
