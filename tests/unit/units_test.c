#include "lib/base/units.h"
#include "tests/unit/expect.h"

static int64_t size(const char *text)
{
    int64_t bytes;
    return units_parse_size(text, &bytes, &(struct error){0}) ? bytes : -1;
}

static int64_t duration(const char *text)
{
    int64_t ms;
    return units_parse_duration(text, &ms, &(struct error){0}) ? ms : -1;
}

TEST(sizes_are_binary_however_they_are_spelled)
{
    assert_int_equal(size("512MiB"), 512 * MIB);
    assert_int_equal(size("512m"), 512 * MIB);
    assert_int_equal(size("512MB"), 512 * MIB);
    assert_int_equal(size(" 1.5 Gi "), 1536 * MIB);
    assert_int_equal(size("100"), 100);
    assert_int_equal(size("0"), 0);
}

TEST(durations_add_their_terms)
{
    assert_int_equal(duration("250ms"), 250);
    assert_int_equal(duration("1h30m"), 90 * MINUTE_MS);
    assert_int_equal(duration("2 days 1 min"), 2 * DAY_MS + MINUTE_MS);
    assert_int_equal(duration("1.001"), 1001);
}

TEST(what_could_mean_two_things_or_none_is_refused)
{
    static const char *const texts[] = {"",
                                        " ",
                                        "m",
                                        "-1",
                                        "+1",
                                        "1e3",
                                        "0x10",
                                        "nan",
                                        "inf",
                                        "1 000",
                                        "1m30",
                                        ".",
                                        "1..2",
                                        "1,5m",
                                        "1 x",
                                        "1m!",
                                        "99999999999999999999"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        assert_int_equal(size(texts[i]), -1);
        assert_int_equal(duration(texts[i]), -1);
    }
}

TEST(what_is_written_reads_back_the_same)
{
    static const int64_t factors[] = {1, KIB, MIB, GIB, SECOND_MS, MINUTE_MS, HOUR_MS, DAY_MS};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (size_t i = 0; i < 20000; i++) {
        int64_t factor = factors[i % G_N_ELEMENTS(factors)];
        int64_t amount =
            (int64_t)g_rand_double_range(random, 0, 9e15) >> g_rand_int_range(random, 0, 53);
        amount -= amount % factor;
        assert_int_equal(size(units_format_size(amount).text), amount);
        assert_int_equal(duration(units_format_duration(amount).text), amount);
    }
}

TEST(amounts_are_written_in_their_largest_unit)
{
    assert_string_equal(units_format_size(1536 * MIB).text, "1536MiB");
    assert_string_equal(units_format_duration(2 * HOUR_MS).text, "2h");
    assert_string_equal(units_round_size(1536 * MIB).text, "1.5GiB");
    assert_string_equal(units_round_size(0).text, "0B");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_binary_however_they_are_spelled),
        cmocka_unit_test(durations_add_their_terms),
        cmocka_unit_test(what_could_mean_two_things_or_none_is_refused),
        cmocka_unit_test(what_is_written_reads_back_the_same),
        cmocka_unit_test(amounts_are_written_in_their_largest_unit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
