/* The log's lines, Prometheus's text, and trace contexts. */
#include <jansson.h>
#include <sys/mman.h>

#include "lib/base/cleanup.h"
#include "lib/base/log.h"
#include "lib/metrics/metrics.h"
#include "schemas/trace.h"
#include "tests/unit/expect.h"

#define TRACE_ID "0af7651916cd43dd8448eb211c80319c"
#define SPAN_ID "b7ad6b7169203331"
#define PARENT "00-" TRACE_ID "-" SPAN_ID "-01"

/* What a warning writes, after a line that is below the level. */
static char *logged(enum log_format format, struct log_fields fields, const char *message)
{
    AUTO_CLOSE int file = memfd_create("log", MFD_CLOEXEC);
    AUTO_CLOSE int real = dup(STDERR_FILENO);
    log_configure((struct log_options){LOG_LEVEL_INFO, format, "worker"});
    dup2(file, STDERR_FILENO);
    log_debug("hidden");
    log_about(LOG_LEVEL_WARNING, &fields, "%s", message);
    dup2(real, STDERR_FILENO);
    char *text = g_malloc0(2 * (size_t)PIPE_BUF);
    assert_in_range(pread(file, text, 2 * (size_t)PIPE_BUF, 0), 1, PIPE_BUF);
    return text;
}

TEST(text_in_the_log_cannot_forge_a_line_or_a_field)
{
    g_autofree char *line =
        logged(LOG_FORMAT_TEXT, (struct log_fields){"p", "a level=error", .attempt = 2},
               "é\" x=\\\n\033[0m\xc2\x9b\xe2\x80\xa8\xff");
    assert_string_equal(strchr(line, 'Z'),
                        "Z level=warning role=worker msg=\"é\\\" x=\\\\\\u000a\\u001b[0m\\u009b"
                        "\\u2028\\ufffd\" project=p job=\"a level=error\" attempt=2\n");
}

static char *random_text(GRand *random, const char *const *pieces, int most)
{
    GString *text = g_string_new(NULL);
    for (int count = g_rand_int_range(random, 1, most); count > 0; count--) {
        g_string_append(text,
                        pieces[g_rand_int_range(random, 0, (int)g_strv_length((GStrv)pieces))]);
    }
    return g_string_free(text, false);
}

TEST(any_bytes_make_one_line_of_json_that_gives_valid_text_back)
{
    static const char *const pieces[] = {"a",    "\"",   "\\",   "\n",   "\x7f", "é",
                                         "𝄞",    "\x80", "€",    "\xc0", "\xed", "\xa0",
                                         "\xf4", "\x90", "\xf8", NULL};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 5000; round++) {
        g_autofree char *any = random_text(random, pieces, round % 10 ? 6 : 3000);
        struct log_fields fields = {any, any, any, any,       any,       any,      INT64_MIN,
                                    any, any, any, INT64_MIN, INT64_MIN, INT64_MIN};
        g_autofree char *line = logged(LOG_FORMAT_JSON, fields, any);
        json_auto_t *read = json_loads(line, JSON_REJECT_DUPLICATES, NULL);
        assert_int_equal(json_object_size(read), 17);
        assert_string_equal(strchr(line, '\n'), "\n");
        if (g_utf8_validate(any, -1, NULL)) {
            assert_string_equal(json_string_value(json_object_get(read, "msg")), any);
            assert_string_equal(json_string_value(json_object_get(read, "job")), any);
        }
    }
}

TEST(a_page_groups_its_series_and_escapes_their_labels)
{
    struct metrics_page *page = metrics_page_new();
    g_autoptr(GString) text = g_string_new(NULL);
    metrics_put(page, METRIC_SCHEDULES, 1798761600.125, "a\"b\\c\nd");
    metrics_put(page, METRIC_READY, 1);
    metrics_put(page, METRIC_SCHEDULES, 2, "e");
    metrics_page_end(page, text);
    assert_contains(text->str, "# TYPE mayfly_ready gauge\nmayfly_ready 1\n");
    assert_contains(text->str, "# TYPE mayfly_schedules gauge\n"
                               "mayfly_schedules{project=\"a\\\"b\\\\c\\nd\"} 1798761600.125\n"
                               "mayfly_schedules{project=\"e\"} 2\n");
}

static void *observe_many(void *context)
{
    for (int i = 0; i < 10000; i++) {
        metrics_add(METRIC_CALL_SECONDS, i % 2 ? 0.25 : 100000, "s3");
        metrics_add(METRIC_CALL_ERRORS, 1, "s3");
    }
    return context;
}

TEST(threads_lose_no_count_and_a_bucket_includes_its_bound)
{
    GThread *other = g_thread_new(NULL, observe_many, NULL);
    observe_many(NULL);
    g_thread_join(other);
    struct metrics_page *page = metrics_page_new();
    g_autoptr(GString) text = g_string_new(NULL);
    metrics_page_add_gathered(page);
    metrics_page_end(page, text);
    assert_contains(text->str, "_bucket{service=\"s3\",le=\"0.1\"} 0\n");
    assert_contains(text->str, "_bucket{service=\"s3\",le=\"0.25\"} 10000\n");
    assert_contains(text->str, "_bucket{service=\"s3\",le=\"86400\"} 10000\n");
    assert_contains(text->str, "_bucket{service=\"s3\",le=\"+Inf\"} 20000\n");
    assert_contains(text->str, "_sum{service=\"s3\"} 1000002500\n");
    assert_contains(text->str, "errors_total{service=\"s3\"} 20000\n");
}

TEST(a_trace_is_read_as_the_w3c_says)
{
    static const struct {
        const char *parent, *state, *trace;
    } cases[] = {
        {" " PARENT "\t", NULL, PARENT},
        {PARENT, " a=1 ,, t@s= b c\t,", PARENT " a=1,t@s= b c"},
        {"cc-" TRACE_ID "-" SPAN_ID "-ff-more", "", PARENT},
        {PARENT, "a=1,B=2", PARENT},
        {PARENT, "a=1,b=", PARENT},
        {PARENT, "a=1=2", PARENT},
        {PARENT, "a=1\r\nb: c", PARENT},
        {NULL, "a=1", ""},
        {"", NULL, ""},
        {"00-" TRACE_ID, NULL, ""},
        {PARENT "-more", NULL, ""},
        {PARENT "0", NULL, ""},
        {"cc-" TRACE_ID "-" SPAN_ID "-01.more", NULL, ""},
        {"ff-" TRACE_ID "-" SPAN_ID "-01", NULL, ""},
        {"00-" TRACE_ID "-B7AD6B7169203331-01", NULL, ""},
        {"00-" TRACE_ID "-0000000000000000-01", NULL, ""},
        {"00-00000000000000000000000000000000-" SPAN_ID "-01", NULL, ""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *trace = trace_read(cases[i].parent, cases[i].state);
        assert_string_equal(trace ?: "", cases[i].trace);
    }
}

TEST(a_long_tracestate_loses_its_long_entries_first)
{
    g_autofree char *filler = g_strnfill(255, 'x');
    g_autofree char *given = g_strdup_printf("a=%s,b=%s,c=1", filler, filler);
    g_autofree char *kept = g_strdup_printf("a=%s,c=1", filler);
    g_autofree char *trace = trace_read(PARENT, given);
    assert_string_equal(trace_split(trace).state, kept);
}

TEST(any_trace_is_bounded_printable_and_read_again_as_itself)
{
    static const char *const pieces[] = {"k=v,", "key=a value that is some dozens of bytes long,",
                                         "k=v,", "key=a value that is some dozens of bytes long ,",
                                         "k=v,", "k",
                                         " ",    ",",
                                         NULL};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 5000; round++) {
        g_autofree char *given = random_text(random, pieces, 50);
        given[(size_t)round % strlen(given)] ^= (char)(round % 2 ? 0 : round / 2);
        g_autofree char *trace = trace_read(PARENT, given);
        struct trace_parts parts = trace_split(trace);
        g_autofree char *again = trace_read(parts.parent, parts.state);
        assert_string_equal(again, trace);
        assert_string_equal(parts.id, TRACE_ID);
        assert_in_range(strlen(parts.state), 0, TRACESTATE_MAX_LENGTH);
        assert_true(g_regex_match_simple("^[ -~]*\\z", trace, G_REGEX_RAW, 0));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_in_the_log_cannot_forge_a_line_or_a_field),
        cmocka_unit_test(any_bytes_make_one_line_of_json_that_gives_valid_text_back),
        cmocka_unit_test(a_page_groups_its_series_and_escapes_their_labels),
        cmocka_unit_test(threads_lose_no_count_and_a_bucket_includes_its_bound),
        cmocka_unit_test(a_trace_is_read_as_the_w3c_says),
        cmocka_unit_test(a_long_tracestate_loses_its_long_entries_first),
        cmocka_unit_test(any_trace_is_bounded_printable_and_read_again_as_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
