/* Frames, their payloads and entry streams. Whatever is decoded is encoded to the same bytes. */
#include <string.h>

#include "lib/wire/entry.h"
#include "lib/wire/message.h"
#include "tests/fuzz/fuzz.h"

static bool holds(const struct buffer *buffer, const uint8_t *bytes, size_t size)
{
    return buffer_size(buffer) == size &&
           (size == 0 || memcmp(buffer_bytes(buffer), bytes, size) == 0);
}

static void check_payload(const struct frame *frame)
{
    g_autofree uint8_t *exact = g_memdup2(frame->payload, frame->size);
    struct cursor in = {.next = exact ?: frame->payload, .left = frame->size};
    CLEANUP(buffer_clear) struct buffer out = {0};
    struct error err, failure;
    struct exec_message exec = {0};
    struct spawn_message spawn = {0};
    struct terminal_size size;
    struct pack_message pack;
    struct exit_message exit;
    if (frame->type == FRAME_EXEC && exec_message_decode(in, &exec, &err)) {
        REQUIRE(exec_message_encode(&exec, &out, &err) && holds(&out, in.next, in.left));
        exec_message_clear(&exec);
    } else if (frame->type == FRAME_SPAWN && spawn_message_decode(in, &spawn, &err)) {
        REQUIRE(spawn_message_encode(&spawn, &out, &err) && holds(&out, in.next, in.left));
        spawn_message_clear(&spawn);
    } else if (frame->type == FRAME_RESIZE && terminal_size_decode(in, &size, &err)) {
        terminal_size_encode(size, &out);
        REQUIRE(holds(&out, in.next, in.left));
    } else if (frame->type == FRAME_PACK && pack_message_decode(in, &pack, &err)) {
        REQUIRE(pack.depth <= PACK_DEPTH_MAX && pack.bytes >= 0);
    } else if (frame->type == FRAME_EXITED && exit_message_decode(in, &exit, &err)) {
        exit_message_encode(&exit, &out);
        REQUIRE(holds(&out, in.next, in.left));
    } else if (frame->type == FRAME_DONE && failure_decode(in, &failure, &err)) {
        REQUIRE(failure.kind >= ERROR_INVALID && failure.kind <= ERROR_SYSTEM);
        REQUIRE(g_utf8_validate(failure.message, -1, NULL));
        for (const char *at = failure.message; *at; at = g_utf8_next_char(at)) {
            REQUIRE(!g_unichar_iscntrl(g_utf8_get_char(at)));
        }
    }
}

/* The first byte says in what pieces the rest arrives. */
void fuzz_frames(struct cursor in)
{
    size_t piece_bytes = (size_t)cursor_u8(&in) + 1;
    const uint8_t *start = in.next;
    CLEANUP(channel_clear) struct channel channel = {.fd = -1, .payload_max = FRAME_DATA_MAX};
    struct error err;
    bool is_good = true;
    while (is_good && in.left > 0) {
        struct cursor piece = fuzz_take(&in, piece_bytes);
        buffer_put(&channel.received, piece.next, piece.left);
        struct frame frame;
        while ((is_good = channel_next(&channel, &frame, &err)) && frame.type != 0) {
            check_payload(&frame);
            channel_send(&channel, frame.type, frame.stream, frame.payload, frame.size);
        }
    }
    REQUIRE(
        holds(&channel.unsent, start, (size_t)(in.next - start) - buffer_size(&channel.received)));
}

void fuzz_entries(struct cursor in)
{
    AUTO_CLOSE int from = fuzz_file(in.next, in.left);
    AUTO_CLOSE int to = fuzz_file("", 0);
    struct entry entry;
    struct entry_text text;
    struct error err;
    while (entry_read(from, &entry, &text, &err)) {
        g_autofree char *framed = g_strconcat("/", entry.path, "/", NULL);
        REQUIRE(entry.kind == ENTRY_END ||
                !(strstr(framed, "//") || strstr(framed, "/./") || strstr(framed, "/../")));
        REQUIRE(entry_write(to, &entry, &err));
        if (!entry_copy_bytes(from, to, entry.size, &err)) {
            break;
        }
    }
    fuzz_check_error(&err);
    g_autoptr(GBytes) copy = fuzz_read_back(to);
    size_t size;
    const void *bytes = g_bytes_get_data(copy, &size);
    REQUIRE(size <= in.left && memcmp(bytes, in.next, size) == 0);
}
