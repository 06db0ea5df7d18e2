#include "lib/base/cleanup.h"
#include "lib/http/reply.h"
#include "tests/unit/expect.h"

#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED OK "Transfer-Encoding: chunked\r\n\r\n"

static bool read_all(struct http_reply *reply, const char *text, struct error *err)
{
    return http_reply_feed(reply, text, strlen(text), err) && http_reply_close(reply, err);
}

TEST(each_framing_gives_its_body_and_nothing_after_it)
{
    static const struct {
        const char *text;
        unsigned status;
        const char *body;
    } cases[] = {
        {OK "Content-Length: 2\r\n\r\nhi" OK, 200, "hi"},
        {OK "Content-Length: 2\r\ncontent-length:2\r\n\r\nhi", 200, "hi"},
        {CHUNKED "1;a=b\r\nh\r\n01 \r\ni\r\n0\r\nTrailer: x\r\n\r\n" OK, 200, "hi"},
        {"HTTP/1.0 404\nA: b\n\nuntil the end", 404, "until the end"},
        {"HTTP/1.1 103 Hints\r\nContent-Length: 1\r\n\r\n" OK "\r\nlate", 200, "late"},
        {"HTTP/1.1 304 Same\r\nContent-Length: 5\r\n\r\nextra", 304, ""},
        {"HTTP/1.1 204 None\r\n\r\nextra", 204, ""},
        {"HTTP/1.1 101 Go\r\nContent-Length: 1\r\n\r\nframes", 101, "frames"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        CLEANUP(http_reply_clear) struct http_reply reply;
        struct error err;
        http_reply_init(&reply, false);
        assert_ok(read_all(&reply, cases[i].text, &err));
        assert_int_equal(reply.status, cases[i].status);
        assert_string_equal(reply.body->str, cases[i].body);
    }
}

static void assert_refused(const char *text, enum error_kind kind, const char *words)
{
    CLEANUP(http_reply_clear) struct http_reply reply;
    struct error err;
    http_reply_init(&reply, false);
    assert_fails(read_all(&reply, text, &err), kind, words);
}

TEST(what_could_be_read_in_two_ways_is_refused)
{
    static const char *const cases[][2] = {
        {"", "without a reply"},
        {"SSH-2.0-OpenSSH\r\n", "not HTTP/1"},
        {"HTTP/1.1 99 Low\r\n", "not HTTP/1"},
        {OK "A: b\rSet-Cookie: c\r\n\r\n", "malformed header"},
        {OK "A: b\r\n folded: c\r\n\r\n", "malformed header"},
        {OK "Content-Length : 1\r\n\r\n", "malformed header"},
        {OK "Content-Length: +1\r\n\r\n", "not a size"},
        {OK "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", "two ways"},
        {OK "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "two ways"},
        {OK "Transfer-Encoding: gzip, chunked\r\n\r\n", "not chunked"},
        {OK "Content-Length: 3\r\n\r\nhi", "in the middle"},
        {CHUNKED "2\r\nhi\r\n", "in the middle"},
        {CHUNKED "1\r\nhi\r\n", "past its size"},
        {CHUNKED "-1\r\n", "without a size"},
        {CHUNKED "10000000000000000\r\n", "without a size"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        assert_refused(cases[i][0], ERROR_INVALID, cases[i][1]);
    }
}

TEST(nothing_but_the_body_can_go_on_for_ever)
{
    static const char *const cases[][3] = {
        {OK "A: ", "a", "larger than 32KiB"},
        {OK, "A: b\r\n", "more than 256 headers"},
        {"", "HTTP/1.1 100 Continue\r\n\r\n", "larger than 32KiB"},
        {CHUNKED "0\r\n", "A: b\r\n", "larger than 32KiB"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) text = g_string_new(cases[i][0]);
        while (text->len < 2 * HTTP_REPLY_HEAD_BYTES) {
            g_string_append(text, cases[i][1]);
        }
        assert_refused(text->str, ERROR_TOO_LARGE, cases[i][2]);
    }
}

static size_t some_of(GRand *random, size_t left, int most)
{
    size_t count = (size_t)g_rand_int_range(random, 1, most + 1);
    return MIN(count, left);
}

TEST(a_body_is_the_same_however_it_is_chunked_and_cut)
{
    for (guint32 seed = 0; seed < 200; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        size_t size = some_of(random, SIZE_MAX, 50000);
        g_autofree char *body = noise_new(size);
        g_autoptr(GString) wire = g_string_new(CHUNKED);
        for (size_t done = 0, count; done < size; done += count) {
            count = some_of(random, size - done, 1 << seed % 12);
            g_string_append_printf(wire, "%zx\r\n", count);
            g_string_append(g_string_append_len(wire, body + done, (gssize)count), "\r\n");
        }
        g_string_append(wire, "0\r\n\r\n");

        CLEANUP(http_reply_clear) struct http_reply reply;
        struct error err;
        http_reply_init(&reply, false);
        for (size_t done = 0, count; done < wire->len; done += count) {
            assert_int_not_equal(reply.stage, HTTP_REPLY_WHOLE);
            count = some_of(random, wire->len - done, 1 << seed % 11);
            assert_ok(http_reply_feed(&reply, wire->str + done, count, &err));
        }
        assert_int_equal(reply.stage, HTTP_REPLY_WHOLE);
        assert_int_equal(reply.body->len, size);
        assert_memory_equal(reply.body->str, body, size);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_framing_gives_its_body_and_nothing_after_it),
        cmocka_unit_test(what_could_be_read_in_two_ways_is_refused),
        cmocka_unit_test(nothing_but_the_body_can_go_on_for_ever),
        cmocka_unit_test(a_body_is_the_same_however_it_is_chunked_and_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
