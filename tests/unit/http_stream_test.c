#include "tests/unit/http_rig.h"

static struct http_request *start_stream(struct rig *rig, int64_t length)
{
    struct http_request *request = rig_ask(rig, "GET / HTTP/1.1\r\nHost: t\r\n\r\n");
    http_request_on_close(request, rig_on_close, rig);
    http_request_stream(request, 200, "text/plain", length, rig_on_pull, rig);
    await_text(rig, "\r\n\r\n");
    assert_string_equal(rig->calls->str, "p");
    g_string_truncate(rig->heard, 0);
    return request;
}

static void send_text(struct http_request *request, const char *text)
{
    g_autoptr(GBytes) chunk = g_bytes_new(text, strlen(text));
    http_request_send(request, chunk);
}

static void assert_connection_is_kept(struct rig *rig)
{
    g_string_truncate(rig->heard, 0);
    rig_say(rig, "GET /ping HTTP/1.1\r\nHost: t\r\n\r\n");
    await_text(rig, "pong");
    assert_true(g_str_has_prefix(rig->heard->str, "HTTP/1.1 200"));
}

static void each_chunk_goes_out_at_once_and_an_end_waits_for_the_last(void **state)
{
    struct rig *rig = *state;
    struct http_request *request = start_stream(rig, HTTP_LENGTH_UNKNOWN);
    send_text(request, "one");
    await_text(rig, "one");
    await_calls(rig, "pp");
    send_text(request, "");
    await_calls(rig, "ppp");
    send_text(request, "two");
    http_request_end(request);
    await_text(rig, "3\r\none\r\n3\r\ntwo\r\n0\r\n\r\n");
    assert_string_equal(rig->calls->str, "ppp");
    assert_connection_is_kept(rig);
}

static void the_pull_after_the_last_declared_byte_is_no_error(void **state)
{
    struct rig *rig = *state;
    struct http_request *request = start_stream(rig, 3);
    send_text(request, "all");
    rig_settle(rig);
    assert_string_equal(rig->heard->str, "all");
    assert_string_equal(rig->calls->str, "pp");
    assert_connection_is_kept(rig);
    http_request_end(request);
}

static void a_stream_of_no_bytes_still_pulls(void **state)
{
    http_request_end(start_stream(*state, 0));
    assert_connection_is_kept(*state);
}

static void a_stream_that_ends_short_is_broken_off(void **state)
{
    struct rig *rig = *state;
    struct http_request *request = start_stream(rig, 9);
    send_text(request, "some");
    http_request_end(request);
    run_until(rig, rig->ended);
    assert_string_equal(rig->heard->str, "some");
}

static void a_stream_that_runs_over_is_broken_off(void **state)
{
    struct rig *rig = *state;
    struct http_request *request = start_stream(rig, 2);
    send_text(request, "three");
    await_calls(rig, "pPc");
    assert_string_equal(rig->heard->str, "");
    http_request_end(request);
}

static void an_abort_leaves_out_the_last_chunk(void **state)
{
    struct rig *rig = *state;
    http_request_abort(start_stream(rig, HTTP_LENGTH_UNKNOWN));
    run_until(rig, rig->ended);
    assert_string_equal(rig->heard->str, "");
}

static void a_quiet_stream_notices_its_client_going(void **state)
{
    struct rig *rig = *state;
    struct http_request *request = start_stream(rig, HTTP_LENGTH_UNKNOWN);
    fd_close(&rig->fd);
    await_calls(rig, "pc");
    send_text(request, "too late");
    await_calls(rig, "pcP");
    http_request_end(request);
}

static void a_client_that_does_not_read_stops_the_pulls(void **state)
{
    struct rig *rig = *state;
    struct http_request *request = start_stream(rig, HTTP_LENGTH_UNKNOWN);
    g_autoptr(GBytes) chunk = g_bytes_new_take(g_malloc0(MIB), MIB);
    size_t sent = 0;
    for (int i = 0; i < 5000; i++) {
        if (rig->calls->len > sent) {
            sent++;
            http_request_send(request, chunk);
        }
        event_base_loop(rig->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
    }
    assert_in_range(sent, 1, 32);
    fd_close(&rig->fd);
    run_until(rig, g_str_has_suffix(rig->calls->str, "Pc"));
    http_request_end(request);
}

static void head_gets_the_headers_alone_even_from_a_handler_that_aborts(void **state)
{
    static const int64_t lengths[] = {5, HTTP_LENGTH_UNKNOWN};
    struct rig *rig = *state;
    for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++) {
        rig_connect(rig);
        struct http_request *request = rig_ask(rig, "HEAD / HTTP/1.1\r\nHost: t\r\n\r\n");
        http_request_stream(request, 200, NULL, lengths[i], rig_on_pull, rig);
        await_calls(rig, i == 0 ? "P" : "PP");
        http_request_abort(request);
        rig_settle(rig);
        assert_contains(rig->heard->str, i == 0 ? "Content-Length: 5" : "HTTP/1.1 200");
        assert_string_equal(strstr(rig->heard->str, "\r\n\r\n"), "\r\n\r\n");
    }
}

static void an_eager_read_takes_what_has_come(void **state)
{
    struct rig *rig = *state;
    struct http_request *request =
        rig_ask(rig, "PUT /a?b=%20+&c HTTP/1.1\r\nHost: t\r\nContent-Length: 6\r\n\r\none");
    assert_string_equal(http_request_target(request), "/a?b=%20+&c");
    http_request_read_some(request, 100, rig_on_read, rig);
    await_calls(rig, "r");
    assert_string_equal(rig->body->str, "one");
    rig_say(rig, "two");
    http_request_read_some(request, 100, rig_on_read, rig);
    await_calls(rig, "rr");
    assert_string_equal(rig->body->str, "two");
    http_request_read_some(request, 100, rig_on_read, rig);
    await_calls(rig, "rrr");
    assert_int_equal(rig->body->len, 0);
    http_request_reply(request, 204, NULL, "", 0);
}

static struct http_request *start_tunnel(struct rig *rig)
{
    struct http_request *request =
        rig_ask(rig, "GET / HTTP/1.1\r\nHost: t\r\nUpgrade: echo\r\n\r\n");
    http_request_on_close(request, rig_on_close, rig);
    http_request_upgrade(request, "echo", rig_on_pull, rig);
    await_calls(rig, "p");
    await_text(rig,
               "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n");
    g_string_truncate(rig->heard, 0);
    return request;
}

static void a_tunnel_carries_bytes_both_ways_and_outlasts_the_idle_time(void **state)
{
    struct rig *rig = *state;
    rig_restart(rig, (struct http_server_options){.idle_ms = SECOND_MS});
    struct http_request *request = start_tunnel(rig);
    http_request_read_some(request, 100, rig_on_read, rig);
    g_usleep(1200 * G_TIME_SPAN_MILLISECOND);
    rig_settle(rig);
    send_text(request, "down");
    await_calls(rig, "pp");
    rig_say(rig, "up");
    await_calls(rig, "ppr");
    assert_string_equal(rig->body->str, "up");
    http_request_end(request);
    run_until(rig, rig->ended);
    assert_string_equal(rig->heard->str, "down");
}

static void a_tunnel_gives_a_clients_last_bytes_before_its_going(void **state)
{
    struct rig *rig = *state;
    struct http_request *request = start_tunnel(rig);
    rig_say(rig, "bye");
    fd_close(&rig->fd);
    rig_settle(rig);
    http_request_read_some(request, 100, rig_on_read, rig);
    await_calls(rig, "pr");
    assert_string_equal(rig->body->str, "bye");
    http_request_read_some(request, 100, rig_on_read, rig);
    await_calls(rig, "prRc");
    http_request_abort(request);
}

static void a_tunnel_whose_client_takes_nothing_is_broken_off(void **state)
{
    struct rig *rig = *state;
    rig_restart(rig, (struct http_server_options){.idle_ms = SECOND_MS});
    struct http_request *request = start_tunnel(rig);
    g_autoptr(GBytes) flood = g_bytes_new_take(g_malloc0(64 * MIB), 64 * MIB);
    http_request_send(request, flood);
    while (rig->calls->len == 1) {
        event_base_loop(rig->base, EVLOOP_ONCE);
    }
    assert_string_equal(rig->calls->str, "pPc");
    http_request_abort(request);
}

static void a_tunnel_ends_with_its_server(void **state)
{
    struct rig *rig = *state;
    struct http_request *request = start_tunnel(rig);
    g_clear_pointer(&rig->server, http_server_free);
    assert_string_equal(rig->calls->str, "pc");
    http_request_end(request);
    run_until(rig, rig->ended);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(each_chunk_goes_out_at_once_and_an_end_waits_for_the_last),
        WITH_FIXTURE(the_pull_after_the_last_declared_byte_is_no_error),
        WITH_FIXTURE(a_stream_of_no_bytes_still_pulls),
        WITH_FIXTURE(a_stream_that_ends_short_is_broken_off),
        WITH_FIXTURE(a_stream_that_runs_over_is_broken_off),
        WITH_FIXTURE(an_abort_leaves_out_the_last_chunk),
        WITH_FIXTURE(a_quiet_stream_notices_its_client_going),
        WITH_FIXTURE(a_client_that_does_not_read_stops_the_pulls),
        WITH_FIXTURE(head_gets_the_headers_alone_even_from_a_handler_that_aborts),
        WITH_FIXTURE(an_eager_read_takes_what_has_come),
        WITH_FIXTURE(a_tunnel_carries_bytes_both_ways_and_outlasts_the_idle_time),
        WITH_FIXTURE(a_tunnel_gives_a_clients_last_bytes_before_its_going),
        WITH_FIXTURE(a_tunnel_whose_client_takes_nothing_is_broken_off),
        WITH_FIXTURE(a_tunnel_ends_with_its_server),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
