#include "lib/base/units.h"
#include "lib/http/client.h"
#include "tests/unit/background_server.h"

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

struct fixture {
    struct background_server server;
    struct http_client *client;
    GBytes *block;
    _Atomic int64_t bytes_served;
};

static void echo(struct http_request *request, GBytes *bytes, const struct error *err, void *unused)
{
    (void)unused;
    if (err) {
        http_request_abort(request);
        return;
    }
    g_autofree char *line = g_strjoin(" ", http_request_method(request), http_request_path(request),
                                      http_request_header(request, "X-Note"), NULL);
    http_request_add_header(request, "X-Seen", line);
    http_request_reply(request, 418, NULL, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

static void serve_block(struct http_request *request, const struct error *err, void *context)
{
    struct fixture *f = context;
    if (err || (f->bytes_served > 0 && http_request_parameter(request, "broken"))) {
        http_request_end(request);
        return;
    }
    f->bytes_served += MIB;
    http_request_send(request, f->block);
}

static void give_up(struct http_request *request, void *context)
{
    (void)context;
    http_request_abort(request);
}

static void handle(struct http_request *request, void *context)
{
    const char *path = http_request_path(request);
    if (g_str_equal(path, "/endless")) {
        http_request_stream(request, 200, NULL, TIB, serve_block, context);
    } else if (g_str_equal(path, "/silent")) {
        http_request_on_close(request, give_up, NULL);
    } else if (g_str_equal(path, "/refuse")) {
        http_request_reply(request, 401, NULL, "no", 2);
    } else {
        http_request_read_all(request, 16 * MIB, echo, NULL);
    }
}

static int set_up(void **state)
{
    struct fixture *f = *state = g_new0(struct fixture, 1);
    f->client = http_client_new();
    f->block = g_bytes_new_take(g_malloc0(MIB), MIB);
    background_server_init(&f->server, handle, f);
    return 0;
}

static int tear_down(void **state)
{
    g_autofree struct fixture *f = *state;
    http_client_free(f->client);
    background_server_clear(&f->server);
    g_bytes_unref(f->block);
    return 0;
}

/* Takes the call's URL as a path on the fixture's server. */
static bool start(struct fixture *f, struct http_call call, struct error *err)
{
    g_autofree char *url = g_strconcat(f->server.origin, call.url, NULL);
    call.url = url;
    return http_client_start(f->client, &call, err);
}

/* Gives out the text at *context a few bytes at a time, and fails at a "!". */
static bool drip(void *context, void *buffer, size_t size, size_t *got, struct error *err)
{
    const char **text = context;
    *got = strnlen(*text, MIN(size, 3));
    memcpy(buffer, *text, *got);
    *text += *got;
    return !memchr(buffer, '!', *got) || error_set(err, ERROR_SYSTEM, "the disk is on fire");
}

static bool zeros(void *context, void *buffer, size_t size, size_t *got, struct error *err)
{
    (void)context, (void)err;
    memset(buffer, 0, *got = size);
    return true;
}

static void calls_go_out_as_given_and_leave_nothing_to_the_next(void **state)
{
    static const char *const methods[] = {"POST", "HEAD", "GET", "PUT", "DELETE"};
    static const char *const headers[] = {"X-Note: hello", NULL};
    struct fixture *f = *state;
    struct error err;
    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++) {
        assert_ok(start(f, (struct http_call){methods[i], "/a/../%2F", .headers = headers}, &err));
        g_autofree char *wanted = g_strconcat(methods[i], " /a/../%2F hello", NULL);
        assert_int_equal(http_client_status(f->client), 418);
        assert_string_equal(http_client_header(f->client, "x-SEEN"), wanted);
        assert_null(http_client_header(f->client, "X-Missing"));
    }
}

static void a_large_body_comes_back_exactly(void **state)
{
    struct fixture *f = *state;
    struct error err;
    g_autofree char *data = noise_new(5 * MIB);
    struct http_call call = {"PUT", "/", .body = data, .body_size = 5 * MIB};
    assert_ok(start(f, call, &err));
    g_autoptr(GBytes) body = http_client_read_all(f->client, 5 * MIB, &err);
    assert_bytes_equal(body, data, 5 * MIB);
    assert_ok(start(f, call, &err));
    assert_fails(http_client_read_all(f->client, 5 * MIB - 1, &err), ERROR_TOO_LARGE, "larger");
}

static void a_source_of_unknown_size_is_sent_whole(void **state)
{
    struct fixture *f = *state;
    struct error err;
    const char *text = "drop by drop";
    struct http_call call = {"POST", "/", .source = drip, .context = &text, .body_size = -1};
    assert_ok(start(f, call, &err));
    g_autoptr(GBytes) body = http_client_read_all(f->client, KIB, &err);
    assert_string_equal(g_bytes_get_data(body, NULL), "drop by drop");
}

static void a_source_that_fails_or_falls_short_fails_the_call(void **state)
{
    struct error err;
    const char *text = "so far so good!";
    struct http_call call = {"PUT", "/", .source = drip, .context = &text, .body_size = 99};
    assert_fails(start(*state, call, &err), ERROR_SYSTEM, "on fire");
    text = "short";
    assert_fails(start(*state, call, &err), ERROR_INVALID, "ended short");
}

static void a_refusal_cuts_an_upload_short(void **state)
{
    struct fixture *f = *state;
    struct error err;
    assert_ok(
        start(f, (struct http_call){"PUT", "/refuse", .source = zeros, .body_size = TIB}, &err));
    assert_int_equal(http_client_status(f->client), 401);
    g_autoptr(GBytes) body = http_client_read_all(f->client, KIB, &err);
    assert_bytes_equal(body, "no", 2);
}

static void a_slow_reader_holds_the_server_back_and_is_not_silence(void **state)
{
    struct fixture *f = *state;
    struct error err;
    char buffer[64 * KIB];
    size_t got;
    assert_ok(start(f, (struct http_call){"GET", "/endless", .silence_ms = 500}, &err));
    g_usleep(600000);
    assert_in_range(f->bytes_served, 1, 32 * MIB);
    for (size_t total = 0; total < 64 * MIB; total += got) {
        assert_ok(http_client_read(f->client, buffer, sizeof buffer, &got, &err));
        assert_in_range(got, 1, sizeof buffer);
    }
    assert_in_range(f->bytes_served, 64 * MIB, 128 * MIB);
    http_client_stop(f->client);
    assert_fails(http_client_read(f->client, buffer, 1, &got, &err), ERROR_UNAVAILABLE, "stopped");
}

static void little_is_held_of_what_a_quick_server_sends(void **state)
{
    struct fixture *f = *state;
    struct error err;
    g_autofree char *buffer = g_malloc(16 * MIB);
    size_t got;
    assert_ok(start(f, (struct http_call){"GET", "/endless", .silence_ms = 0}, &err));
    for (size_t total = 0; total < 64 * MIB; total += got) {
        g_usleep(1000);
        assert_ok(http_client_read(f->client, buffer, 16 * MIB, &got, &err));
        assert_in_range(got, 1, 256 * KIB);
    }
}

static void a_body_that_is_broken_off_is_not_an_end(void **state)
{
    struct fixture *f = *state;
    struct error err;
    assert_ok(start(f, (struct http_call){"GET", .url = "/endless?broken"}, &err));
    assert_fails(http_client_read_all(f->client, 2 * MIB, &err), ERROR_UNAVAILABLE, "");
}

static void a_silent_server_is_unavailable(void **state)
{
    struct error err;
    assert_fails(start(*state, (struct http_call){"GET", "/silent", .silence_ms = 50}, &err),
                 ERROR_UNAVAILABLE, "silent for 50ms");
}

static void only_http_is_spoken(void **state)
{
    struct fixture *f = *state;
    struct error err;
    struct http_call call = {"GET", .url = "file:///dev/null"};
    assert_fails(http_client_start(f->client, &call, &err), ERROR_INVALID, "file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(calls_go_out_as_given_and_leave_nothing_to_the_next),
        WITH_FIXTURE(a_large_body_comes_back_exactly),
        WITH_FIXTURE(a_source_of_unknown_size_is_sent_whole),
        WITH_FIXTURE(a_source_that_fails_or_falls_short_fails_the_call),
        WITH_FIXTURE(a_refusal_cuts_an_upload_short),
        WITH_FIXTURE(a_slow_reader_holds_the_server_back_and_is_not_silence),
        WITH_FIXTURE(little_is_held_of_what_a_quick_server_sends),
        WITH_FIXTURE(a_body_that_is_broken_off_is_not_an_end),
        WITH_FIXTURE(a_silent_server_is_unavailable),
        WITH_FIXTURE(only_http_is_spoken),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
