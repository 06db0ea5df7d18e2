#include "schemas/progress.h"

#include "tests/unit/expect.h"

#define NONE PROGRESS_UNKNOWN

TEST(a_line_is_read_as_people_and_programs_write_it)
{
    static const struct {
        const char *line;
        double fraction;
        const char *message;
    } cases[] = {
        {"0.25 two  words", 0.25, "two  words"},
        {"25%", 0.25, ""},
        {"12.5%\tframes ", 0.125, "frames"},
        {"\xef\xbb\xbf 1/4 done\r", 0.25, "done"},
        {".5", 0.5, ""},
        {"1e-05", 0.00001, ""},
        {"1.0000000000000002 end", 1, "end"},
        {"0", 0, ""},
        {"uploading", NONE, "uploading"},
        {"3 files", NONE, "3 files"},
        {"1st pass", NONE, "1st pass"},
        {"0,5", NONE, "0,5"},
        {"101%", NONE, "101%"},
        {"0/0", NONE, "0/0"},
        {"-0.5", NONE, "-0.5"},
        {"nan", NONE, "nan"},
        {". dot", NONE, ". dot"},
        {"1e999/1e999", NONE, "1e999/1e999"},
        {"0.5 a\033[1m\xc2\x9b\xc3", 0.5, "a [1m \xef\xbf\xbd"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        double fraction;
        g_autofree char *message = progress_parse(cases[i].line, strlen(cases[i].line), &fraction);
        assert_string_equal(message, cases[i].message);
        assert_true(fraction == cases[i].fraction);
    }
}

TEST(any_bytes_give_a_fraction_in_range_and_clean_text)
{
    static const char alphabet[] = "0011./% e-\033\t\xc3\xa9\xff";
    g_autoptr(GRand) random = g_rand_new_with_seed(5);
    for (int round = 0; round < 20000; round++) {
        size_t size = (size_t)g_rand_int_range(random, 1, 9);
        g_autofree char *line = g_malloc(size);
        for (size_t i = 0; i < size; i++) {
            line[i] = alphabet[g_rand_int_range(random, 0, sizeof alphabet)];
        }
        double fraction;
        g_autofree char *message = progress_parse(line, size, &fraction);
        assert_true(fraction == NONE || (fraction >= 0 && fraction <= 1));
        assert_null(strpbrk(message, "\033\t"));
        json_auto_t *written = progress_write(fraction, message);
        assert_non_null(written);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_is_read_as_people_and_programs_write_it),
        cmocka_unit_test(any_bytes_give_a_fraction_in_range_and_clean_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
