#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "lib/base/cleanup.h"
#include "lib/base/fd.h"
#include "lib/base/units.h"
#include "lib/wire/entry.h"
#include "lib/wire/flow.h"
#include "lib/wire/keeper.h"
#include "lib/wire/message.h"
#include "lib/wire/packet.h"
#include "tests/unit/expect.h"

#define SEED 20270102
#define ROUNDS 3000

#define AUTO_BUFFER CLEANUP(buffer_clear) struct buffer
#define AUTO_CHANNEL CLEANUP(channel_clear) struct channel

static size_t below(size_t limit)
{
    return (size_t)g_random_int_range(0, (gint32)limit);
}

static int seed(G_GNUC_UNUSED void **state)
{
    g_random_set_seed(SEED);
    return 0;
}

static struct cursor cursor_over(const struct buffer *buffer)
{
    return (struct cursor){.next = buffer_bytes(buffer), .left = buffer_size(buffer)};
}

static void assert_same_bytes(const struct buffer *one, const struct buffer *other)
{
    assert_int_equal(buffer_size(one), buffer_size(other));
    assert_memory_equal(buffer_bytes(one), buffer_bytes(other), buffer_size(one));
}

/* Changes a byte, drops the tail, or adds to it. */
static void damage(struct buffer *buffer)
{
    size_t place = buffer->start + below(buffer_size(buffer));
    size_t how = below(4);
    if (how == 0) {
        buffer->end = place;
    } else if (how == 1) {
        buffer_put_u8(buffer, (uint8_t)below(256));
    } else {
        buffer->memory[place] = (uint8_t)(how == 2 ? below(256) : below(3));
    }
}

static void connect_channels(struct channel *one, struct channel *other)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    *one = (struct channel){.fd = ends[0], .payload_max = FRAME_DATA_MAX};
    *other = (struct channel){.fd = ends[1], .payload_max = FRAME_DATA_MAX};
}

TEST(a_buffer_is_a_queue)
{
    AUTO_BUFFER buffer = {0};
    g_autoptr(GByteArray) model = g_byte_array_new();
    g_autofree char *noise = noise_new(2000);
    for (int round = 0; round < ROUNDS; round++) {
        const char *piece = noise + below(1000);
        size_t size = 1 + below(1000);
        buffer_put(&buffer, piece, size);
        g_byte_array_append(model, (const guint8 *)piece, (guint)size);
        assert_int_equal(buffer_size(&buffer), model->len);
        assert_memory_equal(buffer_bytes(&buffer), model->data, model->len);
        size_t taken = below(model->len + 1);
        buffer_consume(&buffer, taken);
        g_byte_array_remove_range(model, 0, (guint)taken);
    }
    assert_in_range(buffer.capacity, 0, 16 * KIB);
}

TEST(a_frame_has_the_documented_bytes)
{
    AUTO_CHANNEL channel = {.fd = -1};
    channel_send(&channel, FRAME_DATA, 0x01020304, "hi", 2);
    assert_int_equal(buffer_size(&channel.unsent), FRAME_HEADER_SIZE + 2);
    assert_memory_equal(buffer_bytes(&channel.unsent), "\1\1\0\0\1\2\3\4\0\0\0\2hi", 14);
}

TEST(frames_arrive_whole_wherever_their_bytes_are_cut)
{
    AUTO_CHANNEL sender = {.fd = -1};
    AUTO_CHANNEL receiver = {.fd = -1, .payload_max = FRAME_DATA_MAX};
    g_autofree char *noise = noise_new(ROUNDS);
    for (uint32_t i = 0; i < ROUNDS; i++) {
        channel_send(&sender, 1 + i % (FRAME_TYPE_LIMIT - 1), i, noise, i % 100);
    }
    struct error err;
    for (uint32_t i = 0; i < ROUNDS;) {
        struct frame frame;
        assert_ok(channel_next(&receiver, &frame, &err));
        if (frame.type == 0) {
            size_t size = below(MIN(buffer_size(&sender.unsent), 90)) + 1;
            buffer_put(&receiver.received, buffer_bytes(&sender.unsent), size);
            buffer_consume(&sender.unsent, size);
            continue;
        }
        assert_int_equal(frame.type, 1 + i % (FRAME_TYPE_LIMIT - 1));
        assert_int_equal(frame.stream, i);
        assert_int_equal(frame.size, i++ % 100);
        assert_memory_equal(frame.payload, noise, frame.size);
    }
}

TEST(a_bad_header_is_refused_before_its_payload_is_awaited)
{
    static const char headers[][FRAME_HEADER_SIZE + 1] = {
        "\2\1\0\0\0\0\0\0\0\0\0\0", "\1\0\0\0\0\0\0\0\0\0\0\0", "\1\77\0\0\0\0\0\0\0\0\0\0",
        "\1\1\0\1\0\0\0\0\0\0\0\0", "\1\1\0\0\0\0\0\0\0\1\0\1",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(headers); i++) {
        AUTO_CHANNEL channel = {.fd = -1, .payload_max = FRAME_DATA_MAX};
        buffer_put(&channel.received, headers[i], FRAME_HEADER_SIZE);
        struct frame frame;
        struct error err;
        assert_fails(channel_next(&channel, &frame, &err), ERROR_INVALID, "a frame");
    }
}

TEST(a_channel_tells_silence_from_a_hang_up)
{
    AUTO_CHANNEL one;
    AUTO_CHANNEL other;
    connect_channels(&one, &other);
    struct error err;
    assert_ok(channel_fill(&one, &err));
    channel_clear(&other);
    assert_false(channel_fill(&one, &err));
    assert_int_equal(err.errnum, EPIPE);
}

static void deliver(struct channel *from, struct channel *to, struct inflow *in,
                    struct outflow *out)
{
    struct error err;
    struct frame frame;
    assert_ok(channel_flush(from, &err) && channel_fill(to, &err));
    while (channel_next(to, &frame, &err) && frame.type != 0) {
        assert_ok(frame.type == FRAME_CREDIT ? outflow_take_credit(out, &frame, &err)
                                             : inflow_receive(in, &frame, &err));
    }
}

TEST(a_flow_is_exact_and_bounded_in_any_order_of_events)
{
    const size_t size = 8 * MIB + 1;
    g_autofree char *noise = noise_new(size);
    struct error err;
    int source = memfd_create("source", MFD_CLOEXEC);
    assert_ok(fd_write_all(source, noise, size, &err));
    lseek(source, 0, SEEK_SET);
    int sink[2];
    assert_int_equal(pipe2(sink, O_CLOEXEC | O_NONBLOCK), 0);
    AUTO_CHANNEL sender;
    AUTO_CHANNEL receiver;
    connect_channels(&sender, &receiver);
    struct outflow out = outflow_open(1, source);
    CLEANUP(inflow_clear) struct inflow in = inflow_open(1, sink[1]);
    AUTO_BUFFER arrived = {0};
    for (ssize_t count = -1; count != 0;) {
        size_t event = below(5);
        if (event == 0) {
            outflow_pump(&out, &sender);
        } else if (event == 1) {
            deliver(&sender, &receiver, &in, &out);
        } else if (event == 2) {
            inflow_pump(&in, &receiver);
        } else if (event == 3) {
            deliver(&receiver, &sender, &in, &out);
        } else {
            count = read(sink[0], buffer_reserve(&arrived, 40000), 1 + below(40000));
            buffer_commit(&arrived, (size_t)MAX(count, 0));
        }
        assert_in_range(buffer_size(&in.queue), 0, FLOW_WINDOW);
    }
    close(sink[0]);
    assert_int_equal(buffer_size(&arrived), size);
    assert_memory_equal(buffer_bytes(&arrived), noise, size);
}

TEST(a_flow_refuses_a_peer_that_ignores_the_credit)
{
    struct error err;
    struct inflow in = inflow_open(1, -1);
    assert_ok(inflow_account(&in, &(struct frame){FRAME_DATA, .size = FLOW_WINDOW}, &err));
    assert_fails(inflow_account(&in, &(struct frame){FRAME_DATA, .size = 1}, &err), ERROR_INVALID,
                 "past its credit");
    assert_ok(inflow_account(&in, &(struct frame){.type = FRAME_END}, &err));
    assert_false(inflow_account(&in, &(struct frame){.type = FRAME_DATA}, &err));

    struct outflow out = outflow_open(1, -1);
    struct frame credit = {FRAME_CREDIT, 1, (const uint8_t *)"\0\0\0\1", 4};
    assert_fails(outflow_take_credit(&out, &credit, &err), ERROR_INVALID, "not due");
}

static GStrv random_words(size_t least)
{
    size_t count = least + below(4);
    GStrv words = g_new0(char *, count + 1);
    for (size_t i = 0; i < count; i++) {
        words[i] = g_strnfill(below(6), (char)(1 + below(255)));
    }
    return words;
}

/* Each of these decodes, and if that works encodes again. */
typedef bool recoder(struct cursor in, struct buffer *out, struct error *err);

static bool recode_exec(struct cursor in, struct buffer *out, struct error *err)
{
    CLEANUP(exec_message_clear) struct exec_message message = {0};
    return exec_message_decode(in, &message, err) && exec_message_encode(&message, out, err);
}

static bool recode_spawn(struct cursor in, struct buffer *out, struct error *err)
{
    CLEANUP(spawn_message_clear) struct spawn_message message = {0};
    return spawn_message_decode(in, &message, err) && spawn_message_encode(&message, out, err);
}

static bool recode_pack(struct cursor in, struct buffer *out, struct error *err)
{
    struct pack_message message;
    bool decoded = pack_message_decode(in, &message, err);
    pack_message_encode(&message, out);
    return decoded;
}

static bool recode_exit(struct cursor in, struct buffer *out, struct error *err)
{
    struct exit_message message;
    bool decoded = exit_message_decode(in, &message, err);
    exit_message_encode(&message, out);
    return decoded;
}

/* The bytes survive a round trip, and after damage they either still do or are refused. */
static void assert_canonical(struct buffer *bytes, recoder *recode)
{
    struct error err;
    AUTO_BUFFER again = {0};
    assert_ok(recode(cursor_over(bytes), &again, &err));
    assert_same_bytes(bytes, &again);
    buffer_clear(&again);
    damage(bytes);
    /* A copy of just that size, so that ASan sees a read past its end. */
    g_autofree uint8_t *exact = g_memdup2(buffer_bytes(bytes), buffer_size(bytes));
    if (recode((struct cursor){.next = exact, .left = buffer_size(bytes)}, &again, &err)) {
        assert_same_bytes(bytes, &again);
    } else {
        assert_int_equal(err.kind, ERROR_INVALID);
    }
    buffer_clear(bytes);
}

TEST(each_message_has_one_encoding_and_damage_is_refused)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct buffer bytes = {0};
        struct error err;
        g_auto(GStrv) argv = random_words(1);
        g_auto(GStrv) env = random_words(0);
        struct exec_message exec = {below(2) ? "app:5" : "", "/job",
                                    (const char **)argv,     (const char **)env,
                                    below(2) ? "video" : "", below(2) ? (const char **)argv : NULL};
        assert_ok(exec_message_encode(&exec, &bytes, &err));
        assert_canonical(&bytes, recode_exec);

        struct spawn_message spawn = {{(uint16_t)below(65536), (uint16_t)below(65536)}, exec};
        assert_ok(spawn_message_encode(&spawn, &bytes, &err));
        assert_canonical(&bytes, recode_spawn);

        struct pack_message pack = {g_random_int(), (uint32_t)below(257), g_random_int() * GIB,
                                    below(2), false};
        pack.is_whole = pack.is_layer && below(2);
        pack_message_encode(&pack, &bytes);
        assert_canonical(&bytes, recode_pack);

        struct exit_message exit = {(uint8_t)below(134), (uint8_t)below(256), (uint8_t)below(NSIG),
                                    below(2), below(2)};
        exit_message_encode(&exit, &bytes);
        assert_canonical(&bytes, recode_exit);
    }
}

TEST(a_failure_keeps_its_kind_and_errno_and_loses_its_control_characters)
{
    AUTO_BUFFER bytes = {0};
    failure_encode(&(struct error){ERROR_TOO_LARGE, ENOSPC, .message = "é\n\033[2J\377\302\233"},
                   &bytes);
    struct error failure;
    struct error err;
    assert_ok(failure_decode(cursor_over(&bytes), &failure, &err));
    assert_int_equal(failure.kind, ERROR_TOO_LARGE);
    assert_int_equal(failure.errnum, ENOSPC);
    assert_string_equal(failure.message, "é??[2J???");
    bytes.memory[0] = 0;
    assert_fails(failure_decode(cursor_over(&bytes), &failure, &err), ERROR_INVALID, "malformed");
}

static bool is_plain_by_the_book(const char *path)
{
    g_auto(GStrv) steps = g_strsplit(path, "/", -1);
    const char *const *list = (const char *const *)steps;
    return steps[0] && !g_strv_contains(list, "") && !g_strv_contains(list, ".") &&
           !g_strv_contains(list, "..");
}

TEST(an_entry_is_written_only_if_its_path_is_plain_and_is_read_back_the_same)
{
    AUTO_CLOSE int file = memfd_create("entries", MFD_CLOEXEC);
    for (int round = 0; round < ROUNDS; round++) {
        char path[8] = "";
        for (size_t i = below(sizeof path); i-- > 0;) {
            path[i] = "../a\377"[below(5)];
        }
        struct entry sent = {ENTRY_FILE, (uint32_t)below(01000), g_random_int() * MIB, path, NULL};
        struct error err;
        lseek(file, 0, SEEK_SET);
        assert_int_equal(entry_write(file, &sent, &err), is_plain_by_the_book(path));
        if (is_plain_by_the_book(path)) {
            struct entry got;
            struct entry_text text;
            lseek(file, 0, SEEK_SET);
            assert_ok(entry_read(file, &got, &text, &err));
            assert_true(got.kind == sent.kind && got.mode == sent.mode && got.size == sent.size);
            assert_string_equal(got.path, path);
            assert_string_equal(got.detail, "");
        }
    }
}

TEST(a_damaged_entry_is_refused_or_keeps_every_rule)
{
    static const char link[] = "\1\4\1\377\0\6\0\1\0\0\0\0\0\0\0\0a/..bct";
    int accepted = 0;
    for (int round = 0; round < ROUNDS; round++) {
        AUTO_BUFFER bytes = {0};
        buffer_put(&bytes, link, sizeof link - 1);
        damage(&bytes);
        AUTO_CLOSE int file = memfd_create("entry", MFD_CLOEXEC);
        assert_true(pwrite(file, buffer_bytes(&bytes), buffer_size(&bytes), 0) >= 0);
        struct entry entry;
        struct entry_text text;
        struct error err;
        if (!entry_read(file, &entry, &text, &err)) {
            assert_int_equal(err.kind, ERROR_INVALID);
        } else if (entry.kind != ENTRY_END) {
            assert_true(is_plain_by_the_book(entry.path) && entry.mode <= 0777);
            assert_true(entry.size == 0 || (entry.size > 0 && entry.kind == ENTRY_FILE));
            accepted++;
        }
    }
    assert_in_range(accepted, ROUNDS / 10, ROUNDS * 9 / 10);
}

TEST(a_packet_carries_a_descriptor_and_outlasts_its_sender)
{
    AUTO_CLOSE int one = -1;
    AUTO_CLOSE int other = -1;
    AUTO_CLOSE int passed = -1;
    struct error err;
    char text[4];
    assert_ok(packet_pair(&one, &other, &err));
    assert_ok(packet_send(one, "long one", 8, -1, &err) && packet_send(one, "abc", 4, other, &err));
    assert_ok(packet_send(other, "unread", 6, -1, &err));
    fd_close(&one);
    assert_fails(packet_receive(other, text, 4, NULL, &err), ERROR_INVALID, "wrong size");
    assert_ok(packet_receive(other, text, 4, &passed, &err));
    assert_string_equal(text, "abc");
    assert_int_equal(fcntl(passed, F_GETFD), FD_CLOEXEC);
    assert_false(packet_receive(other, text, 4, NULL, &err));
    assert_int_equal(err.errnum, EPIPE);
}

TEST(a_size_class_is_the_least_power_of_two_that_holds_the_disk)
{
    assert_int_equal(disk_size_class(MIB), 16 * MIB);
    assert_int_equal(disk_size_class(GIB), GIB);
    assert_int_equal(disk_size_class(GIB + 1), 2 * GIB);
    assert_int_equal(disk_size_class(INT64_MAX), 8 * TIB);
}

TEST(a_root_with_an_unterminated_digest_is_refused)
{
    struct keeper_root root = {.kind = ROOT_LAYERS, .layer_count = 1};
    struct error err;
    memset(root.layers[0], 'a', LAYER_DIGEST_LENGTH);
    assert_ok(keeper_root_check(&root, &err));
    memset(root.layers, 'a', sizeof root.layers);
    assert_fails(keeper_root_check(&root, &err), ERROR_INVALID, "hex digits");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_buffer_is_a_queue, seed),
        cmocka_unit_test_setup(a_frame_has_the_documented_bytes, seed),
        cmocka_unit_test_setup(frames_arrive_whole_wherever_their_bytes_are_cut, seed),
        cmocka_unit_test_setup(a_bad_header_is_refused_before_its_payload_is_awaited, seed),
        cmocka_unit_test_setup(a_channel_tells_silence_from_a_hang_up, seed),
        cmocka_unit_test_setup(a_flow_is_exact_and_bounded_in_any_order_of_events, seed),
        cmocka_unit_test_setup(a_flow_refuses_a_peer_that_ignores_the_credit, seed),
        cmocka_unit_test_setup(each_message_has_one_encoding_and_damage_is_refused, seed),
        cmocka_unit_test_setup(a_failure_keeps_its_kind_and_errno_and_loses_its_control_characters,
                               seed),
        cmocka_unit_test_setup(
            an_entry_is_written_only_if_its_path_is_plain_and_is_read_back_the_same, seed),
        cmocka_unit_test_setup(a_damaged_entry_is_refused_or_keeps_every_rule, seed),
        cmocka_unit_test_setup(a_packet_carries_a_descriptor_and_outlasts_its_sender, seed),
        cmocka_unit_test_setup(a_size_class_is_the_least_power_of_two_that_holds_the_disk, seed),
        cmocka_unit_test_setup(a_root_with_an_unterminated_digest_is_refused, seed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
