/* tests/e2e/test_cron.py compares single ticks with another library. */
#include "schemas/cron.h"

#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "schemas/crontab.h"
#include "schemas/schedule.h"
#include "tests/unit/expect.h"

#define NEW_YEAR_2027_MS INT64_C(1798761600000)

static struct cron_leap leap_by_steps(const struct cron *cron, GTimeZone *zone, int64_t after_ms,
                                      int64_t until_ms, size_t kept)
{
    g_autoptr(GArray) ticks = g_array_new(false, false, sizeof after_ms);
    do {
        after_ms = cron_next(cron, zone, after_ms);
        g_array_append_val(ticks, after_ms);
    } while (after_ms <= until_ms);
    int64_t *all = (int64_t *)(void *)ticks->data;
    int64_t count = (int64_t)ticks->len - 1 - (int64_t)kept;
    return count <= 0 ? (struct cron_leap){.next_ms = all[0]}
                      : (struct cron_leap){all[0], all[count - 1],
                                           count > CRON_MOST_COUNTED ? 0 : count, all[count]};
}

TEST(a_leap_ends_where_single_steps_do)
{
    static const char *const expressions[] = {"*/7 * * * *", "30 1,2 * * *", "* 3 1 * *",
                                              "@every 11m", "0 0 29 2 *"};
    static const size_t kept[] = {0, 1, 2, 1000};
    struct error err;
    g_autoptr(GTimeZone) zone = cron_zone_open("America/New_York", &err);
    g_autoptr(GRand) chance = g_rand_new_with_seed(1);
    for (size_t round = 0; round < 400; round++) {
        struct cron cron;
        assert_ok(cron_parse(expressions[round % ARRAY_LENGTH(expressions)], &cron, &err));
        int64_t after_ms = NEW_YEAR_2027_MS + g_rand_int_range(chance, 0, 9000) * HOUR_MS;
        int64_t until_ms = after_ms + g_rand_int_range(chance, -1, 2 << (round % 17)) * MINUTE_MS;
        size_t keeps = kept[round % ARRAY_LENGTH(kept)];
        struct cron_leap leap = cron_leap(&cron, zone, after_ms, until_ms, keeps);
        struct cron_leap wanted = leap_by_steps(&cron, zone, after_ms, until_ms, keeps);
        assert_memory_equal(&leap, &wanted, sizeof leap);
    }
}

TEST(a_time_that_the_clocks_always_skip_has_no_tick)
{
    struct error err;
    struct cron cron;
    g_autoptr(GTimeZone) zone = cron_zone_open("America/New_York", &err);
    assert_ok(cron_parse("*/15 2 8-14 3 */7", &cron, &err));
    assert_int_equal(cron_next(&cron, zone, NEW_YEAR_2027_MS), 0);
    assert_int_equal(cron_leap(&cron, zone, NEW_YEAR_2027_MS, 2 * NEW_YEAR_2027_MS, 1).next_ms, 0);
}

TEST(only_names_open_a_zone)
{
    static const char *const refused[] = {"/usr/share/zoneinfo/UTC",
                                          "../zoneinfo/UTC",
                                          "Europe/../UTC",
                                          ":UTC",
                                          "localtime",
                                          "Europe//Berlin",
                                          "right/UTC",
                                          "UTC+2",
                                          "+02:00",
                                          "Europe",
                                          "Mars/Olympus",
                                          "europe/berlin",
                                          "AAA3BBB",
                                          ""};
    static const char *const taken[] = {"UTC", "GMT", "Etc/GMT+2", "America/Port-au-Prince",
                                        "America/Argentina/Buenos_Aires"};
    struct error err;
    for (size_t i = 0; i < ARRAY_LENGTH(refused); i++) {
        assert_fails(cron_zone_open(refused[i], &err), ERROR_INVALID, "is not in tzdata");
    }
    for (size_t i = 0; i < ARRAY_LENGTH(taken); i++) {
        g_autoptr(GTimeZone) zone = cron_zone_open(taken[i], &err);
        assert_ok(zone);
    }
}

TEST(a_mistake_is_named)
{
    static const char *const cases[][2] = {
        {"", "and has 0"},
        {"0 0 3 * * *", "for seconds, write"},
        {"60 * * * *", "minute: \"60\" is not a number from 0 to 59"},
        {"1,,2 * * * *", "minute: \"\" is not"},
        {"+1 * * * *", "minute: \"+1\" is not"},
        {"0 22-2 * * *", "hour: \"22-2\" runs backwards; write 22-23,0-2"},
        {"*/90 * * * *", "use @every"},
        {"*/0 * * * *", "the step"},
        {"0 0 L * *", "crontab has no"},
        {"0 0 * * mo", "weekday: \"mo\" is not a number from 0 to 7, nor a name"},
        {"0 0 31 2,apr *", "never fires"},
        {"@dayly", "did you mean \"@daily\""},
        {"@daily 3", "nothing may follow"},
        {"@every", "@every"},
        {"@every 1500ms", "whole seconds"},
        {"@every 0s", "from 1s"},
    };
    struct error err;
    struct cron cron;
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        assert_fails(cron_parse(cases[i][0], &cron, &err), ERROR_INVALID, cases[i][1]);
    }
}

TEST(spellings_of_one_time_agree)
{
    static const char *const pairs[][2] = {
        {"0 9 * January-MAR fri-sun", "00\t9  * 1,2,3 0,5,6\r\n"},
        {"0 0 * * 7", " @Weekly"},
        {"5/20 0-23/24 1 * tues", "5,25,45 0 1 */1 2"},
        {"@every 1h 30m", "@every 5400"},
    };
    struct error err;
    for (size_t i = 0; i < ARRAY_LENGTH(pairs); i++) {
        struct cron one, other;
        assert_ok(cron_parse(pairs[i][0], &one, &err) && cron_parse(pairs[i][1], &other, &err));
        assert_memory_equal(one.values, other.values, sizeof one.values);
        assert_int_equal(one.period_ms, other.period_ms);
    }
}

TEST(a_damaged_crontab_gives_valid_schedules_or_a_line)
{
    static const char sound[] =
        "A = 'b c'\n# no\n*/5 1-3 * jan mon echo \\% %in%put\n@daily /bin/x\n";
    static const char marks[] = " \t\r\n*/-,=%\\#@'\"019x";
    g_autoptr(GRand) chance = g_rand_new_with_seed(2);
    size_t schedules = 0;
    for (int round = 0; round < 5000; round++) {
        g_autofree char *text = g_strdup(sound);
        for (int damage = round % 4; damage >= 0; damage--) {
            text[g_rand_int_range(chance, 0, sizeof sound - 1)] =
                marks[g_rand_int_range(chance, 0, sizeof marks)];
        }
        struct error err;
        json_auto_t *items = crontab_parse(text, &(struct crontab_options){.prefix = "c"}, &err);
        assert_true(items || g_str_has_prefix(err.message, "line "));
        for (size_t i = 0; i < json_array_size(items); i++) {
            json_t *document = json_object_get(json_array_get(items, i), "schedule");
            CLEANUP(schedule_clear) struct schedule schedule = {0};
            assert_ok(!document || schedule_read(&schedule, document, TYPING_STRICT, &err));
            schedules += document != NULL;
        }
    }
    assert_true(schedules > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_leap_ends_where_single_steps_do),
        cmocka_unit_test(a_time_that_the_clocks_always_skip_has_no_tick),
        cmocka_unit_test(only_names_open_a_zone),
        cmocka_unit_test(a_mistake_is_named),
        cmocka_unit_test(spellings_of_one_time_agree),
        cmocka_unit_test(a_damaged_crontab_gives_valid_schedules_or_a_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
