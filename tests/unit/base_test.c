#include <fcntl.h>

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/fd.h"
#include "lib/base/id.h"
#include "lib/base/nearest.h"
#include "tests/unit/expect.h"

TEST(an_error_gathers_context_and_a_path_on_its_way_up)
{
    struct error err;
    errno = EACCES;
    assert_false(error_from_errno(&err, "open %s", "pids.max"));
    assert_false(error_wrap(&err, "start job %d", 7));
    assert_false(error_in_field(&err, "path"));
    assert_false(error_in_field(&err, "[%d]", 3));
    assert_false(error_in_field(&err, "outputs"));
    assert_string_equal(err.message, "start job 7: open pids.max: Permission denied");
    assert_string_equal(err.field, "outputs[3].path");
    assert_int_equal(err.errnum, EACCES);
    assert_string_equal(error_code(err.kind), "internal");
}

TEST(a_new_error_may_quote_the_one_that_it_replaces)
{
    struct error err = {ERROR_SYSTEM, EIO, "field", "cause"};
    error_record(&err, ERROR_INVALID, "because of %s", err.message);
    assert_string_equal(err.message, "because of cause");
    assert_string_equal(err.field, "");
    assert_int_equal(err.errnum, 0);
}

TEST(a_long_context_does_not_push_the_cause_out)
{
    struct error err;
    error_record(&err, ERROR_INVALID, "the cause");
    error_record_context(&err, "%01000d", 0);
    assert_true(g_str_has_suffix(err.message, ": the cause"));
}

TEST(an_error_is_utf8_however_its_text_was_cut)
{
    g_autoptr(GString) text = g_string_new("");
    while (text->len < 1000) {
        g_string_append(text, "é€😀");
    }
    for (int cut = 0; cut < 1000; cut++) {
        struct error err;
        error_record(&err, ERROR_INVALID, "\"%.*s\" is wrong", cut, text->str);
        assert_true(g_utf8_validate(err.message, -1, NULL));
        error_record_context(&err, "%.*s", cut, text->str);
        error_record_field(&err, "%.*s", cut, text->str);
        assert_true(g_utf8_validate(err.message, -1, NULL));
        assert_true(g_utf8_validate(err.field, -1, NULL));
    }
}

TEST(an_error_changes_only_bytes_that_are_not_utf8)
{
    static const unsigned char edges[] = {'a',  0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0, 0xc2,
                                          0xdf, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xf5, 0xff};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 100000; i++) {
        char text[5] = "";
        for (int at = g_rand_int_range(random, 0, 4); at >= 0; at--) {
            text[at] = (char)edges[g_rand_int(random) % sizeof edges];
        }
        struct error err;
        error_record(&err, ERROR_INVALID, "%s", text);
        assert_true(g_utf8_validate(err.message, -1, NULL));
        assert_int_equal(g_str_equal(err.message, text), g_utf8_validate(text, -1, NULL));
    }
}

TEST(ids_sort_by_age_and_do_not_repeat)
{
    struct id older = id_new();
    g_usleep(2000);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (int i = 0; i < 1000; i++) {
        struct id id = id_new();
        assert_true(strcmp(older.text, id.text) < 0);
        assert_int_equal(strspn(id.text, "0123456789abcdefghjkmnpqrstvwxyz"), ID_LENGTH);
        assert_true(g_hash_table_add(seen, g_strdup(id.text)));
        assert_true(g_hash_table_add(seen, g_strndup(id_new_secret().text, 10)));
    }
}

TEST(times_are_written_in_utc_to_the_millisecond)
{
    assert_string_equal(clock_format(INT64_C(1369353600007)).text, "2013-05-24T00:00:00.007Z");
    assert_int_equal(clock_interval(2500).tv_sec, 2);
    assert_int_equal(clock_interval(2500).tv_usec, 500000);
}

static const char *suggest(const char *word)
{
    static const char *const names[] = {"command", "env", "id", "limits", "labels", "timeout"};
    struct nearest nearest = {.word = word};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        nearest_offer(&nearest, names[i]);
    }
    return nearest.best ? nearest.best : "nothing";
}

TEST(a_slip_finds_its_name_and_a_stranger_finds_none)
{
    g_autofree char *huge = g_strnfill(5000, 'c');
    assert_string_equal(suggest("comand"), "command");
    assert_string_equal(suggest("cmd"), "command");
    assert_string_equal(suggest("environment"), "env");
    assert_string_equal(suggest("lables"), "labels");
    assert_string_equal(suggest("TIMEOUT"), "timeout");
    assert_string_equal(suggest("banana"), "nothing");
    assert_string_equal(suggest(""), "nothing");
    assert_string_equal(suggest(huge), "nothing");
}

TEST(a_full_read_joins_pieces_and_stops_at_the_end)
{
    struct error err;
    int fds[2];
    /* In packet mode each read returns one write. */
    assert_int_equal(pipe2(fds, O_CLOEXEC | O_DIRECT), 0);
    assert_ok(fd_write_all(fds[1], "abc", 3, &err) && fd_write_all(fds[1], "def", 3, &err));
    fd_close(&fds[1]);
    char text[16] = "";
    size_t got;
    assert_ok(fd_read_full(fds[0], text, sizeof text, &got, &err));
    assert_string_equal(text, "abcdef");
    assert_int_equal(got, 6);
    assert_fails(fd_write_all(fds[0], "x", 1, &err), ERROR_SYSTEM, "Bad file descriptor");
    fd_close(&fds[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_error_gathers_context_and_a_path_on_its_way_up),
        cmocka_unit_test(a_new_error_may_quote_the_one_that_it_replaces),
        cmocka_unit_test(a_long_context_does_not_push_the_cause_out),
        cmocka_unit_test(an_error_is_utf8_however_its_text_was_cut),
        cmocka_unit_test(an_error_changes_only_bytes_that_are_not_utf8),
        cmocka_unit_test(ids_sort_by_age_and_do_not_repeat),
        cmocka_unit_test(times_are_written_in_utc_to_the_millisecond),
        cmocka_unit_test(a_slip_finds_its_name_and_a_stranger_finds_none),
        cmocka_unit_test(a_full_read_joins_pieces_and_stops_at_the_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
