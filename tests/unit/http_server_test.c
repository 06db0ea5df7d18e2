#include "tests/unit/http_rig.h"

#define GET "GET / HTTP/1.1\r\nHost: t\r\n\r\n"
#define PING "GET /ping HTTP/1.1\r\nHost: t\r\n\r\n"
#define POST "POST / HTTP/1.1\r\nHost: t\r\n"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"

static void reply(struct http_request *request, unsigned status, const char *text)
{
    http_request_reply(request, status, "text/plain", text, strlen(text));
}

static void the_path_stays_escaped_and_the_query_is_decoded(void **state)
{
    struct http_request *request = rig_ask(
        *state, "PUT /a%2Fb+c?x=1+%2B&bare&x=%2526 HTTP/1.1\r\nHost: t\r\nX-Key:  k \r\n\r\n");
    assert_string_equal(http_request_method(request), "PUT");
    assert_string_equal(http_request_path(request), "/a%2Fb+c");
    assert_string_equal(http_request_parameter(request, "x"), "1 +");
    assert_string_equal(http_request_parameter(request, "bare"), "");
    assert_null(http_request_parameter(request, "X"));
    assert_string_equal(http_request_header(request, "x-key"), "k");
    assert_int_equal(http_request_length(request), 0);
    size_t count;
    assert_string_equal(http_request_parameters(request, &count)[2].value, "%26");
    assert_int_equal(count, 3);
    http_request_abort(request);
}

static void one_connection_carries_prompt_late_and_pipelined_replies(void **state)
{
    struct rig *rig = *state;
    struct http_request *request = rig_ask(rig, PING GET PING);
    rig_settle(rig);
    g_string_truncate(rig->heard, 0);
    http_request_add_header(request, "X-Name", "a\r\nInjected: b");
    reply(request, 201, "late");
    await_text(rig, "lateHTTP/1.1 200");
    await_text(rig, "pong");
    assert_contains(rig->heard->str, "HTTP/1.1 201");
    assert_contains(rig->heard->str, "X-Name: a  Injected: b\r\nContent-Type: text/plain\r\n");
    assert_false(rig->ended);
}

static void a_waiting_request_leaves_the_loop_asleep(void **state)
{
    struct rig *rig = *state;
    struct http_request *request = rig_ask(rig, POST "Content-Length: 9\r\n\r\nabc");
    rig_settle(rig);
    event_base_loopexit(rig->base, &(struct timeval){.tv_usec = 50000});
    int turns = 0;
    for (; !event_base_got_exit(rig->base); turns++) {
        event_base_loop(rig->base, EVLOOP_ONCE);
    }
    assert_in_range(turns, 1, 3);
    http_request_abort(request);
}

static void an_ambiguous_request_never_reaches_the_handler(void **state)
{
    static const char *const requests[] = {
        POST "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n" GET,
        POST "Content-Length: 0\r\nContent-Length: 18\r\n\r\n" GET,
        POST "Transfer-Encoding: gzip\r\n\r\n" GET,
        POST "Content-Length : 18\r\n\r\n" GET,
        POST "Content-Length: -1\r\n\r\n" GET,
        "GET /?name=a%00b HTTP/1.1\r\nHost: t\r\n\r\n",
    };
    struct rig *rig = *state;
    for (size_t i = 0; i < G_N_ELEMENTS(requests); i++) {
        rig_connect(rig);
        rig_say(rig, requests[i]);
        run_until(rig, rig->ended);
        assert_contains(rig->heard->str, "HTTP/1.1 400");
        assert_null(rig->request);
    }
}

static void headers_past_the_limit_get_a_431(void **state)
{
    struct rig *rig = *state;
    rig_restart(rig, (struct http_server_options){.max_header_bytes = KIB});
    g_autofree char *request = g_strdup_printf(POST "X: %02000d\r\n\r\n", 0);
    rig_say(rig, request);
    await_text(rig, "HTTP/1.1 431");
    assert_null(rig->request);
}

static void a_body_is_read_in_the_sizes_asked_for(void **state)
{
    static const char *const pieces[] = {"abc", "def", "g", ""};
    struct rig *rig = *state;
    struct http_request *request = rig_ask(rig, CHUNKED "2\r\nab\r\n5\r\ncdefg\r\n0\r\n\r\n");
    assert_int_equal(http_request_length(request), HTTP_LENGTH_UNKNOWN);
    for (size_t i = 0; i < G_N_ELEMENTS(pieces); i++) {
        http_request_read(request, 3, rig_on_read, rig);
        assert_int_equal(rig->calls->len, i);
        run_until(rig, rig->calls->len > i);
        assert_string_equal(rig->body->str, pieces[i]);
    }
    reply(request, 200, "thanks");
    await_text(rig, "thanks");
}

static void a_whole_body_may_reach_its_limit_but_not_pass_it(void **state)
{
    static const char *const requests[] = {POST "Content-Length: 4\r\n\r\nabcd",
                                           CHUNKED "4\r\nabcd\r\n0\r\n\r\n"};
    struct rig *rig = *state;
    for (size_t i = 0; i < 4; i++) {
        size_t limit = 3 + i / 2;
        rig_connect(rig);
        struct http_request *request = rig_ask(rig, requests[i % 2]);
        http_request_read_all(request, limit, rig_on_read, rig);
        run_until(rig, rig->calls->len > i);
        assert_int_equal(rig->err.kind, limit == 4 ? 0 : ERROR_TOO_LARGE);
        assert_string_equal(rig->body->str, limit == 4 ? "abcd" : "");
        reply(request, 200, "done");
        await_text(rig, "done");
    }
}

static void a_client_is_told_to_continue_only_once_its_body_is_wanted(void **state)
{
    static const char text[] = POST "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n";
    struct rig *rig = *state;
    struct http_request *request = rig_ask(rig, text);
    rig_settle(rig);
    assert_string_equal(rig->heard->str, "");
    http_request_read_all(request, 2, rig_on_read, rig);
    await_text(rig, "100 Continue");
    rig_say(rig, "hi");
    await_calls(rig, "r");
    assert_string_equal(rig->body->str, "hi");
    reply(request, 200, "done");

    rig_connect(rig);
    reply(rig_ask(rig, text), 401, "no");
    run_until(rig, rig->ended);
    assert_true(g_str_has_prefix(rig->heard->str, "HTTP/1.1 401"));
}

static void a_small_unread_body_is_skipped_and_the_connection_kept(void **state)
{
    struct rig *rig = *state;
    reply(rig_ask(rig, POST "Content-Length: 6\r\n\r\nabc"), 401, "no");
    rig_say(rig, "def" PING);
    await_text(rig, "noHTTP/1.1 200");
}

static void a_reply_reaches_a_client_in_the_middle_of_a_large_body(void **state)
{
    struct rig *rig = *state;
    g_autofree char *filler = g_strnfill(8 * MIB, 'x');
    for (size_t wanted = 2; wanted <= 3; wanted++) {
        rig_connect(rig);
        struct http_request *request = rig_ask(rig, POST "Content-Length: 9999999999\r\n\r\nabc");
        http_request_read(request, wanted, rig_on_read, rig);
        rig_settle(rig);
        reply(request, 503, "full");
        await_text(rig, "\r\n\r\nfull");
        assert_contains(rig->heard->str, "Connection: close");
        /* A client that reads only after it has sent everything meets no reset. */
        rig_say(rig, filler);
    }
}

static void a_client_is_held_back_while_nothing_reads(void **state)
{
    struct rig *rig = *state;
    g_autofree char *filler = g_malloc0(MIB);
    struct http_request *request = rig_ask(rig, POST "Content-Length: 9999999999\r\n\r\n");
    size_t sent = 0;
    for (int i = 0; i < 500; i++) {
        sent += rig_offer(rig, filler, MIB);
        rig_turn(rig);
    }
    assert_in_range(sent, 1, 32 * MIB);
    http_request_abort(request);
}

static void a_read_fails_and_then_the_hook_fires_when_the_client_goes(void **state)
{
    struct rig *rig = *state;
    struct http_request *request = rig_ask(rig, POST "Content-Length: 9\r\nX: kept\r\n\r\n");
    http_request_on_close(request, rig_on_close, rig);
    http_request_read_all(request, 9, rig_on_read, rig);
    rig_say(rig, "abc");
    fd_close(&rig->fd);
    await_calls(rig, "Rc");
    rig_settle(rig);
    assert_string_equal(rig->calls->str, "Rc");
    assert_string_equal(http_request_header(request, "X"), "kept");
    reply(request, 200, "to nobody");
}

static void a_waiting_request_notices_a_reset(void **state)
{
    struct rig *rig = *state;
    struct http_request *request = rig_ask(rig, GET);
    rig_settle(rig);
    setsockopt(rig->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    fd_close(&rig->fd);
    run_until(rig, http_request_is_closed(request));
    http_request_on_close(request, rig_on_close, rig);
    assert_string_equal(rig->calls->str, "");
    await_calls(rig, "c");
    http_request_abort(request);
}

static void finishing_cancels_what_was_due(void **state)
{
    struct rig *rig = *state;
    struct http_request *request = rig_ask(rig, GET);
    http_request_on_close(request, rig_on_close, rig);
    http_request_read_all(request, 1, rig_on_read, rig);
    http_request_abort(request);
    run_until(rig, rig->ended);
    assert_string_equal(rig->calls->str, "");
    assert_string_equal(rig->heard->str, "");
}

static void a_request_outlives_its_server(void **state)
{
    struct rig *rig = *state;
    struct http_request *request = rig_ask(rig, POST "Content-Length: 9\r\n\r\n");
    http_request_on_close(request, rig_on_close, rig);
    http_request_read(request, 1, rig_on_read, rig);
    http_server_free(g_steal_pointer(&rig->server));
    assert_string_equal(rig->calls->str, "Rc");
    http_request_stream(request, 200, NULL, 1, rig_on_pull, rig);
    await_calls(rig, "RcP");
    http_request_end(request);
}

static void a_connection_past_the_limit_waits_for_a_place(void **state)
{
    struct rig *rig = *state;
    rig_restart(rig, (struct http_server_options){.max_connections = 1});
    rig_settle(rig);
    int first = fd_steal(&rig->fd);
    rig_connect(rig);
    rig_say(rig, PING);
    rig_settle(rig);
    assert_string_equal(rig->heard->str, "");
    fd_close(&first);
    await_text(rig, "pong");
}

static void a_silent_client_is_dropped_but_a_slow_handler_is_not(void **state)
{
    struct rig *rig = *state;
    rig_restart(rig, (struct http_server_options){.idle_ms = SECOND_MS});
    struct http_request *slow = rig_ask(rig, GET);
    AUTO_CLOSE int patient = fd_steal(&rig->fd);
    rig_connect(rig);
    rig_say(rig, "GET /unfini");
    run_until(rig, rig->ended);
    assert_false(http_request_is_closed(slow));
    http_request_abort(slow);
}

static void a_bad_or_taken_address_is_named(void **state)
{
    struct rig *rig = *state;
    struct error err;
    g_autofree char *taken = g_strdup_printf("127.0.0.1:%u", http_server_port(rig->server));
    struct http_server_options options = {.listen = taken};
    assert_fails(http_server_new(rig->base, &options, &err), ERROR_SYSTEM, "already in use");
    options.listen = "127.0.0.1:65536";
    assert_fails(http_server_new(rig->base, &options, &err), ERROR_INVALID, "is not an address");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(the_path_stays_escaped_and_the_query_is_decoded),
        WITH_FIXTURE(one_connection_carries_prompt_late_and_pipelined_replies),
        WITH_FIXTURE(a_waiting_request_leaves_the_loop_asleep),
        WITH_FIXTURE(an_ambiguous_request_never_reaches_the_handler),
        WITH_FIXTURE(headers_past_the_limit_get_a_431),
        WITH_FIXTURE(a_body_is_read_in_the_sizes_asked_for),
        WITH_FIXTURE(a_whole_body_may_reach_its_limit_but_not_pass_it),
        WITH_FIXTURE(a_client_is_told_to_continue_only_once_its_body_is_wanted),
        WITH_FIXTURE(a_small_unread_body_is_skipped_and_the_connection_kept),
        WITH_FIXTURE(a_reply_reaches_a_client_in_the_middle_of_a_large_body),
        WITH_FIXTURE(a_client_is_held_back_while_nothing_reads),
        WITH_FIXTURE(a_read_fails_and_then_the_hook_fires_when_the_client_goes),
        WITH_FIXTURE(a_waiting_request_notices_a_reset),
        WITH_FIXTURE(finishing_cancels_what_was_due),
        WITH_FIXTURE(a_request_outlives_its_server),
        WITH_FIXTURE(a_connection_past_the_limit_waits_for_a_place),
        WITH_FIXTURE(a_silent_client_is_dropped_but_a_slow_handler_is_not),
        WITH_FIXTURE(a_bad_or_taken_address_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
