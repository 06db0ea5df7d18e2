#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "lib/base/cleanup.h"
#include "lib/wire/ferry.h"
#include "lib/wire/packet.h"
#include "tests/unit/expect.h"

#define SEED 20270102
#define TURNS_MAX 100000

/* Two ferries, and our ends of the socket that they carry. */
static struct {
    struct ferry ferries[2];
    int ends[2];
} rig;

static int open_rig(G_GNUC_UNUSED void **state)
{
    signal(SIGPIPE, SIG_IGN);
    g_random_set_seed(SEED);
    int line[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, line), 0);
    for (enum ferry_shore shore = FERRY_HOST; shore <= FERRY_GUEST; shore++) {
        int ends[2];
        assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
        ferry_init(&rig.ferries[shore], shore, line[shore], ends[0]);
        rig.ends[shore] = ends[1];
    }
    return 0;
}

static int close_rig(G_GNUC_UNUSED void **state)
{
    for (size_t i = 0; i < 2; i++) {
        ferry_clear(&rig.ferries[i]);
        fd_close(&rig.ends[i]);
    }
    return 0;
}

static void turn(void)
{
    struct error err;
    assert_ok(ferry_turn(&rig.ferries[g_random_boolean()], 0, &err));
}

static ssize_t await_read(int from, void *data, size_t size, int *fd)
{
    ssize_t count;
    for (int turns = 0; (count = packet_read(from, data, size, fd)) < 0; turns++) {
        assert_true(errno == EAGAIN && turns < TURNS_MAX);
        turn();
    }
    return count;
}

/* Sends one end of a new pair across. Then `pair` has the end that stayed, and the one that came.
 */
static void send_across(enum ferry_shore from, int type, int pair[2])
{
    assert_int_equal(socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, pair), 0);
    assert_int_equal(packet_write(rig.ends[from], "here", 4, pair[1]), 4);
    close(pair[1]);
    char word[8];
    assert_int_equal(await_read(rig.ends[!from], word, sizeof word, &pair[1]), 4);
    assert_int_equal(fcntl(pair[1], F_SETFL, O_NONBLOCK), 0);
}

/* Writes and reads at random. A packet must come with the size that it went with. */
static void assert_carries(const int pair[2], bool is_packets)
{
    static uint8_t bytes[FRAME_DATA_MAX];
    GQueue sizes = G_QUEUE_INIT;
    size_t sent = 0, received = 0;
    for (int turns = 0; sent < 3000000 || received < sent; turns++) {
        assert_true(turns < TURNS_MAX);
        size_t size = (size_t)g_random_int_range(1, 2 << g_random_int_range(0, 16));
        for (size_t i = 0; i < size; i++) {
            bytes[i] = (uint8_t)((sent + i) % 251);
        }
        ssize_t count = sent < 3000000 ? write(pair[0], bytes, size) : 0;
        if (count > 0) {
            sent += (size_t)count;
            g_queue_push_tail(&sizes, GSIZE_TO_POINTER((size_t)count));
        }
        turn();
        count = g_random_int_range(0, 4) == 0 ? read(pair[1], bytes, sizeof bytes) : 0;
        assert_true(count <= 0 || !is_packets ||
                    GPOINTER_TO_SIZE(g_queue_pop_head(&sizes)) == (size_t)count);
        for (ssize_t i = 0; i < count; i++) {
            assert_true(bytes[i] == received++ % 251);
        }
    }
    g_queue_clear(&sizes);
}

static void assert_closes(const int pair[2])
{
    char word[8];
    int fd;
    assert_int_equal(write(pair[0], "last", 4), 4);
    close(pair[0]);
    assert_int_equal(await_read(pair[1], word, sizeof word, &fd), 4);
    assert_int_equal(await_read(pair[1], word, sizeof word, &fd), 0);
    close(pair[1]);
}

TEST(bytes_and_packets_cross_whole_and_in_order_from_either_shore)
{
    for (int i = 0; i < 4; i++) {
        int pair[2];
        send_across(i % 2 ? FERRY_GUEST : FERRY_HOST, i < 2 ? SOCK_STREAM : SOCK_SEQPACKET, pair);
        assert_carries(pair, i >= 2);
        assert_closes(pair);
    }
}

TEST(a_route_that_is_not_read_stops_its_writer_and_no_other)
{
    static const uint8_t zeroes[FRAME_DATA_MAX];
    int stuck[2], other[2];
    send_across(FERRY_GUEST, SOCK_STREAM, stuck);
    size_t taken = 0;
    for (int i = 0; i < 1000; i++) {
        ssize_t count = write(stuck[0], zeroes, sizeof zeroes);
        taken += count > 0 ? (size_t)count : 0;
        turn();
    }
    assert_in_range(taken, 1, 4 << 20);
    send_across(FERRY_HOST, SOCK_STREAM, other);
    assert_carries(other, false);
    assert_closes(other);
    close(stuck[0]);
    close(stuck[1]);
}

TEST(routes_that_have_closed_leave_room_for_others)
{
    for (int i = 0; i < 4 * FERRY_ROUTES_MAX; i++) {
        int pair[2];
        send_across(i % 2 ? FERRY_GUEST : FERRY_HOST, SOCK_SEQPACKET, pair);
        assert_closes(pair);
    }
}

TEST(a_peer_that_overruns_its_window_is_refused)
{
    static const uint8_t zeroes[FRAME_DATA_MAX];
    struct channel *line = &rig.ferries[FERRY_GUEST].line;
    for (int i = 0; i < 64; i++) {
        channel_send(line, FRAME_DATA, 0, zeroes, sizeof zeroes);
    }
    struct error err;
    for (int turns = 0; ferry_turn(&rig.ferries[FERRY_HOST], 0, &err); turns++) {
        assert_true(turns < TURNS_MAX);
        assert_ok(channel_flush(line, &err));
    }
    assert_contains(err.message, "beyond its window");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(
            bytes_and_packets_cross_whole_and_in_order_from_either_shore, open_rig, close_rig),
        cmocka_unit_test_setup_teardown(a_route_that_is_not_read_stops_its_writer_and_no_other,
                                        open_rig, close_rig),
        cmocka_unit_test_setup_teardown(routes_that_have_closed_leave_room_for_others, open_rig,
                                        close_rig),
        cmocka_unit_test_setup_teardown(a_peer_that_overruns_its_window_is_refused, open_rig,
                                        close_rig),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
