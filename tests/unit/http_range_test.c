#include "lib/http/server.h"
#include "tests/unit/expect.h"

TEST(a_range_is_cut_to_the_body)
{
    static const struct {
        const char *header, *content_range;
        int64_t offset, length;
    } cases[] = {
        {"bytes=0-0", "bytes 0-0/100", 0, 1},
        {"bytes=10-", "bytes 10-99/100", 10, 90},
        {"BYTES=90-500", "bytes 90-99/100", 90, 10},
        {"bytes=-5", "bytes 95-99/100", 95, 5},
        {"bytes=-500", "bytes 0-99/100", 0, 100},
        {"bytes=1-99999999999999999999999", "bytes 1-99/100", 1, 99},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct http_range range = http_range_parse(cases[i].header, 100);
        assert_string_equal(range.content_range, cases[i].content_range);
        assert_int_equal(range.kind, HTTP_RANGE_PART);
        assert_int_equal(range.offset, cases[i].offset);
        assert_int_equal(range.length, cases[i].length);
    }
}

TEST(a_range_that_holds_no_byte_is_unsatisfiable)
{
    assert_string_equal(http_range_parse("bytes=100-", 100).content_range, "bytes */100");
    assert_int_equal(http_range_parse("bytes=100-", 100).kind, HTTP_RANGE_UNSATISFIABLE);
    assert_int_equal(http_range_parse("bytes=-0", 100).kind, HTTP_RANGE_UNSATISFIABLE);
    assert_int_equal(http_range_parse("bytes=0-", 0).kind, HTTP_RANGE_UNSATISFIABLE);
}

TEST(a_malformed_range_is_ignored)
{
    static const char *const headers[] = {NULL,        "",           "bytes=",    "bytes=-",
                                          "bytes=5",   "bytes=5-4",  "lines=1-2", "bytes=0-1,5-6",
                                          "bytes=--1", "bytes=1-2x", "bytes=+1-2"};
    for (size_t i = 0; i < G_N_ELEMENTS(headers); i++) {
        struct http_range range = http_range_parse(headers[i], 100);
        assert_int_equal(range.kind, HTTP_RANGE_WHOLE);
        assert_int_equal(range.offset, 0);
        assert_int_equal(range.length, 100);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_range_is_cut_to_the_body),
        cmocka_unit_test(a_range_that_holds_no_byte_is_unsatisfiable),
        cmocka_unit_test(a_malformed_range_is_ignored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
