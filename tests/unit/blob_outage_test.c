/* The faults that a real S3 server cannot be made to show, from one that follows a script. */
#include "lib/base/units.h"
#include "lib/blob/blob.h"
#include "tests/unit/background_server.h"

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
#define FAILURE(code) "<Error><Code>" code "</Code><Message>as scripted</Message></Error>"

struct step {
    unsigned status; /* 0 breaks the connection */
    const char *body;
    const char *content_range;
    int64_t length; /* to declare, if the body is to fall short of it */
};

struct fixture {
    struct background_server server;
    struct blob_store *store;
    const struct step *_Atomic script;
    GAsyncQueue *asked; /* a line for each request */
};

static void end_short(struct http_request *request, const struct error *err, void *context)
{
    (void)err;
    const struct step *step = context;
    g_autoptr(GBytes) chunk = g_bytes_new_static(step->body, strlen(step->body));
    http_request_send(request, chunk);
    http_request_end(request);
}

static void answer(struct http_request *request, GBytes *bytes, const struct error *err,
                   void *context)
{
    (void)bytes;
    const struct step *step = context;
    http_request_add_header(request, "ETag", "v1");
    if (step->content_range) {
        http_request_add_header(request, "Content-Range", step->content_range);
    }
    if (err || step->status == 0) {
        http_request_abort(request);
    } else if (step->length > 0) {
        http_request_stream(request, step->status, NULL, step->length, end_short, context);
    } else {
        http_request_reply(request, step->status, NULL, step->body, strlen(step->body));
    }
}

static void handle(struct http_request *request, void *context)
{
    struct fixture *f = context;
    g_async_queue_push(f->asked, g_strjoin(" ", http_request_method(request),
                                           http_request_header(request, "Range"),
                                           http_request_header(request, "If-Match"), NULL));
    http_request_read_all(request, 8 * MIB, answer, (void *)f->script++);
}

static int set_up(void **state)
{
    struct error err;
    struct fixture *f = *state = g_new0(struct fixture, 1);
    f->asked = g_async_queue_new_full(g_free);
    background_server_init(&f->server, handle, f);
    struct s3_options options = {f->server.origin, NULL, "bucket", "id", .secret_key = "secret"};
    assert_ok(f->store = blob_store_new_s3(&options, &err));
    return 0;
}

static int tear_down(void **state)
{
    g_autofree struct fixture *f = *state;
    blob_store_free(f->store);
    background_server_clear(&f->server);
    g_async_queue_unref(f->asked);
    return 0;
}

static void assert_asked(struct fixture *f, const char *wanted)
{
    g_autoptr(GString) lines = g_string_new("");
    for (char *line; (line = g_async_queue_try_pop(f->asked)); g_free(line)) {
        g_string_append_printf(lines, "%s%s", lines->len > 0 ? ", " : "", line);
    }
    assert_string_equal(lines->str, wanted);
}

static void a_passing_failure_is_tried_again(void **state)
{
    static const struct step script[] = {
        {0}, {503, .body = FAILURE("SlowDown")}, {200, .body = ""}};
    struct fixture *f = *state;
    struct error err;
    f->script = script;
    assert_ok(blob_put(f->store, "key", "data", 4, &err));
    assert_asked(f, "PUT, PUT, PUT");
}

static void a_lasting_outage_is_unavailable(void **state)
{
    static const struct step script[] = {
        {500, .body = ""}, {502, .body = "<html>"}, {504, .body = "late"}, {503, .body = ""}};
    struct fixture *f = *state;
    struct error err;
    f->script = script;
    assert_fails(blob_delete(f->store, "key", &err), ERROR_UNAVAILABLE, "answered 503");
    assert_asked(f, "DELETE, DELETE, DELETE, DELETE");
}

static void a_broken_download_resumes_in_the_same_version(void **state)
{
    static const struct step script[] = {{206, "0123", "bytes 0-9/10", 10},
                                         {206, "456789", "bytes 4-9/10", 0}};
    struct fixture *f = *state;
    f->script = script;
    g_autoptr(GBytes) bytes = blob_get(f->store, "key", KIB, &(struct error){0});
    assert_bytes_equal(bytes, "0123456789", 10);
    assert_asked(f, "GET bytes=0-, GET bytes=4-9 v1");
}

static void a_download_never_joins_bytes_that_do_not_follow(void **state)
{
    static const struct step script[] = {
        {206, "0123", "bytes 0-9/10", 10},
        {412, .body = FAILURE("PreconditionFailed")},
        {206, "0123", "bytes 0-9/10", 10},
        {200, .body = "0123456789"},
    };
    struct fixture *f = *state;
    struct error err;
    f->script = script;
    assert_fails(blob_get(f->store, "key", KIB, &err), ERROR_UNAVAILABLE, "was replaced");
    assert_fails(blob_get(f->store, "key", KIB, &err), ERROR_SYSTEM, "did not send the range");
}

static void an_error_inside_a_200_fails_the_upload_which_is_then_aborted(void **state)
{
    static const struct step script[] = {
        {200, .body = "<?xml version=\"1.0\"?>\n<Result><UploadId>u</UploadId></Result>"},
        {200, .body = ""},
        {200, .body = ""},
        {200, .body = "  \n" FAILURE("InvalidPart")},
        {204, .body = ""},
    };
    struct fixture *f = *state;
    struct error err;
    f->script = script;
    g_autofree char *data = g_malloc0(9 * MIB);
    assert_fails(blob_put(f->store, "key", data, 9 * MIB, &err), ERROR_SYSTEM, "InvalidPart");
    assert_asked(f, "POST, PUT, PUT, POST, DELETE");
}

TEST(bad_options_are_named)
{
    static const struct {
        struct s3_options options;
        const char *words;
    } cases[] = {
        {{"127.0.0.1:1", NULL, "bucket", "id", .secret_key = "secret"}, "endpoint"},
        {{"http://127.0.0.1:1/bucket", NULL, "bucket", "id", .secret_key = "secret"}, "endpoint"},
        {{"http://127.0.0.1:1", NULL, "a/b", "id", .secret_key = "secret"}, "bucket"},
        {{"http://127.0.0.1:1", "us east", "bucket", "id", .secret_key = "secret"}, "region"},
        {{"http://127.0.0.1:1", NULL, "bucket", "id\n", .secret_key = "secret"}, "access key"},
        {{"http://127.0.0.1:1", NULL, "bucket", "id", .secret_key = NULL}, "secret key"},
    };
    struct error err;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        assert_fails(blob_store_new_s3(&cases[i].options, &err), ERROR_INVALID, cases[i].words);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(a_passing_failure_is_tried_again),
        WITH_FIXTURE(a_lasting_outage_is_unavailable),
        WITH_FIXTURE(a_broken_download_resumes_in_the_same_version),
        WITH_FIXTURE(a_download_never_joins_bytes_that_do_not_follow),
        WITH_FIXTURE(an_error_inside_a_200_fails_the_upload_which_is_then_aborted),
        cmocka_unit_test(bad_options_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
