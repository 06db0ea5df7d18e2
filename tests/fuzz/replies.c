/* What a server inside a sandbox answers to a preview's request. */
#include "lib/http/reply.h"
#include "tests/fuzz/fuzz.h"

static bool read_in_steps(struct http_reply *reply, struct cursor in, size_t step)
{
    struct error err;
    bool is_good = true;
    while (is_good && in.left > 0) {
        struct cursor piece = fuzz_take(&in, step);
        is_good = http_reply_feed(reply, (const char *)piece.next, piece.left, &err);
    }
    if (is_good && http_reply_close(reply, &err)) {
        return true;
    }
    fuzz_check_error(&err);
    return false;
}

/* A step, and a reply. It is read the same however it is cut, and no header of it holds two. */
void fuzz_http_reply(struct cursor in)
{
    size_t step = cursor_u8(&in) + 1U;
    bool answers_head = step > 200;
    CLEANUP(http_reply_clear) struct http_reply whole;
    CLEANUP(http_reply_clear) struct http_reply cut;
    http_reply_init(&whole, answers_head);
    http_reply_init(&cut, answers_head);
    bool is_good = read_in_steps(&whole, in, in.left);
    REQUIRE(is_good == read_in_steps(&cut, in, step));
    REQUIRE(whole.status == cut.status && whole.headers->len == cut.headers->len);
    REQUIRE(g_string_equal(whole.body, cut.body));
    for (guint i = 0; i < whole.headers->len; i++) {
        struct http_pair header = g_array_index(whole.headers, struct http_pair, i);
        REQUIRE(*header.name && !strpbrk(header.name, ": \t\r\n") &&
                !strpbrk(header.value, "\r\n"));
    }
    if (is_good && whole.status != 101) {
        REQUIRE(whole.status >= 200 && whole.status <= 599);
        REQUIRE(whole.body->len == 0 || whole.length == HTTP_LENGTH_UNKNOWN ||
                whole.length == (int64_t)whole.body->len);
    }
}
