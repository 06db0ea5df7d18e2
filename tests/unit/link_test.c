#include "lib/link/link.h"

#include <errno.h>
#include <netinet/in.h>

#include "lib/http/listener.h"
#include "tests/unit/expect.h"

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
#define SECRET "the secret"

/* One end of a link. */
struct end {
    struct link_home *home;
    struct link *link;
    GQueue opened;
};

struct fixture {
    struct event_base *base;
    struct end near, far;
};

static void on_opened(void *end, struct stream *stream)
{
    g_queue_push_tail(&((struct end *)end)->opened, stream);
}

static void on_broken(void *end, struct link *link)
{
    link_free(link);
    ((struct end *)end)->link = NULL;
}

static int set_up(void **state)
{
    static const struct link_events dialling = {NULL, on_broken};
    static const struct link_events listening = {on_opened, on_broken};
    signal(SIGPIPE, SIG_IGN);
    struct fixture *f = *state = g_new0(struct fixture, 1);
    f->base = event_base_new();
    f->near.home = link_home_new(f->base, &dialling, &f->near);
    f->far.home = link_home_new(f->base, &listening, &f->far);
    return 0;
}

static int tear_down(void **state)
{
    g_autofree struct fixture *f = *state;
    link_free(f->near.link);
    link_free(f->far.link);
    assert_null(f->far.opened.head);
    link_home_free(f->near.home);
    link_home_free(f->far.home);
    event_base_free(f->base);
    return 0;
}

static void connect_ends(struct fixture *f, const char *secret)
{
    struct error err;
    uint16_t port = 0;
    int listener = listener_open("127.0.0.1:0", &port, &err);
    g_autofree char *address = g_strdup_printf("127.0.0.1:%u", port);
    assert_ok(f->near.link = link_dial(f->near.home, address, secret, &err));
    int fd;
    while ((fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) < 0) {
        assert_int_equal(errno, EAGAIN);
    }
    f->far.link = link_accept(f->far.home, fd, SECRET);
    close(listener);
}

static struct stream *open_stream(struct fixture *f)
{
    struct stream *stream = stream_new(f->base);
    link_carry(f->near.link, stream);
    return stream;
}

static struct stream *await_opened(struct fixture *f)
{
    while (!f->far.opened.head) {
        event_base_loop(f->base, EVLOOP_ONCE);
    }
    return g_queue_pop_head(&f->far.opened);
}

static struct piece await_piece(struct fixture *f, struct stream *stream, enum piece_kind kind)
{
    struct piece piece;
    while (!stream_take(stream, &piece)) {
        event_base_loop(f->base, EVLOOP_ONCE);
    }
    assert_int_equal(piece.kind, kind);
    return piece;
}

static void what_was_put_before_there_was_a_link_arrives_and_then_the_error(void **state)
{
    struct fixture *f = *state;
    struct stream *near = stream_new(f->base);
    stream_put_note(near, json_pack("{si}", "n", 7));
    stream_put_bytes(near, PIECE_ERRORS, "oh", 2);
    stream_put_end(near);
    stream_close(near, &(struct error){ERROR_CONFLICT, EEXIST, "path", "it is \xff there"});
    connect_ends(f, SECRET);
    link_carry(f->near.link, near);

    struct stream *far = await_opened(f);
    assert_int_equal(json_integer_value(json_object_get(await_piece(f, far, PIECE_NOTE).note, "n")),
                     7);
    assert_int_equal(g_bytes_get_size(await_piece(f, far, PIECE_ERRORS).bytes), 2);
    await_piece(f, far, PIECE_END);
    const struct error *err = await_piece(f, far, PIECE_CLOSED).err;
    assert_int_equal(err->kind, ERROR_CONFLICT);
    assert_int_equal(err->errnum, EEXIST);
    assert_string_equal(err->field, "path");
    assert_string_equal(err->message, "it is \uFFFD there");
    stream_close(far, NULL);
}

static void the_wrong_secret_opens_no_stream(void **state)
{
    struct fixture *f = *state;
    connect_ends(f, "a guess");
    struct stream *near = open_stream(f);
    assert_int_equal(await_piece(f, near, PIECE_CLOSED).err->errnum, ENOLINK);
    stream_close(near, NULL);
}

static void a_note_that_is_too_long_closes_only_its_stream(void **state)
{
    struct fixture *f = *state;
    connect_ends(f, SECRET);
    struct stream *near = open_stream(f);
    g_autofree char *text = g_strnfill(STREAM_NOTE_MAX, 'x');
    stream_put_note(near, json_pack("{ss}", "text", text));
    struct stream *far = await_opened(f);
    assert_int_equal(await_piece(f, far, PIECE_CLOSED).err->kind, ERROR_TOO_LARGE);
    assert_int_equal(await_piece(f, near, PIECE_CLOSED).err->kind, ERROR_TOO_LARGE);
    assert_non_null(f->near.link);
    stream_close(far, NULL);
    stream_close(near, NULL);
}

/* One way of one stream. Its bytes are a count, so that a lost or a stray one shows. */
struct course {
    struct stream *from, *to;
    size_t sent, taken;
};

static void put_some(struct course *course, GRand *random)
{
    size_t size = (size_t)g_rand_int_range(random, 1, 1 << g_rand_int_range(random, 1, 20));
    g_autofree uint8_t *bytes = g_malloc(size);
    for (size_t i = 0; i < size; i++) {
        bytes[i] = (uint8_t)(course->sent++ % 251);
    }
    stream_put_bytes(course->from, PIECE_BYTES, bytes, size);
}

static void take_one(struct course *course)
{
    struct piece piece;
    size_t size = 0;
    const uint8_t *bytes =
        stream_take(course->to, &piece) ? g_bytes_get_data(piece.bytes, &size) : NULL;
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] != course->taken++ % 251) {
            fail_msg("byte %zu is wrong", course->taken);
        }
    }
}

static void streams_keep_their_order_and_one_that_is_not_read_holds_up_no_other(void **state)
{
    enum {
        COURSES = 6,
        ENOUGH = 8 << 20
    };
    struct fixture *f = *state;
    connect_ends(f, SECRET);
    g_autoptr(GRand) random = g_rand_new_with_seed(6);
    struct course courses[COURSES];
    for (size_t i = 0; i < COURSES; i += 2) {
        courses[i] = (struct course){.from = open_stream(f)};
        courses[i].to = await_opened(f);
        courses[i + 1] = (struct course){.from = courses[i].to, .to = courses[i].from};
    }
    for (size_t least = 0; least < ENOUGH; event_base_loop(f->base, EVLOOP_NONBLOCK)) {
        struct course *course = &courses[g_rand_int_range(random, 0, COURSES)];
        if (g_rand_boolean(random) && stream_has_room(course->from)) {
            put_some(course, random);
        } else if (course != courses) {
            take_one(course);
        }
        least = SIZE_MAX;
        for (size_t i = 1; i < COURSES; i++) {
            least = MIN(least, courses[i].taken);
        }
    }
    assert_false(stream_has_room(courses[0].from));
    assert_in_range(courses[0].sent, 1, 1 << 20);
    for (size_t i = 0; i < COURSES; i++) {
        stream_close(courses[i].from, NULL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(what_was_put_before_there_was_a_link_arrives_and_then_the_error),
        WITH_FIXTURE(the_wrong_secret_opens_no_stream),
        WITH_FIXTURE(a_note_that_is_too_long_closes_only_its_stream),
        WITH_FIXTURE(streams_keep_their_order_and_one_that_is_not_read_holds_up_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
