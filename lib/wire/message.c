#include "lib/wire/message.h"

#include <signal.h>
#include <stdlib.h>

enum {
    EXIT_DISK_FULL = 1 << 0,
    EXIT_NOTHING_TO_COLLECT = 1 << 1,
};

static bool malformed(const char *what, struct error *err)
{
    return error_set(err, ERROR_INVALID, "a malformed %s message", what);
}

static void put_list(struct buffer *out, const char *const *list)
{
    uint32_t count = 0;
    while (list && list[count]) {
        count++;
    }
    buffer_put_u32(out, count);
    for (uint32_t i = 0; i < count; i++) {
        buffer_put_string(out, list[i]);
    }
}

static const char *const *take_list(struct cursor *in)
{
    size_t count = cursor_u32(in);
    /* A string takes a byte at least, which bounds what a count can make us allocate. */
    if (count > in->left) {
        in->overrun = true;
        count = 0;
    }
    const char **list = calloc(count + 1, sizeof *list);
    if (!list) {
        abort();
    }
    for (size_t i = 0; i < count; i++) {
        list[i] = cursor_string(in);
    }
    return list;
}

bool exec_message_encode(const struct exec_message *message, struct buffer *out, struct error *err)
{
    if (!message->argv[0]) {
        return error_set(err, ERROR_INVALID, "the command is empty");
    }
    buffer_put_string(out, message->user);
    buffer_put_string(out, message->folder);
    buffer_put_string(out, message->lane ?: "");
    put_list(out, message->new_folders);
    size_t limit = buffer_size(out) + 2 * sizeof(uint32_t) + EXEC_TEXT_MAX;
    put_list(out, message->argv);
    put_list(out, message->env);
    return buffer_size(out) <= limit ||
           error_set(err, ERROR_TOO_LARGE, "the command and its environment are over 1.5MiB");
}

bool exec_message_decode(struct cursor in, struct exec_message *message, struct error *err)
{
    message->user = cursor_string(&in);
    message->folder = cursor_string(&in);
    message->lane = cursor_string(&in);
    message->new_folders = take_list(&in);
    message->argv = take_list(&in);
    message->env = take_list(&in);
    if (!cursor_finished(&in) || !message->argv[0]) {
        exec_message_clear(message);
        return malformed("exec", err);
    }
    return true;
}

void exec_message_clear(struct exec_message *message)
{
    free((void *)message->new_folders);
    free((void *)message->argv);
    free((void *)message->env);
    *message = (struct exec_message){0};
}

void terminal_size_encode(struct terminal_size size, struct buffer *out)
{
    buffer_put_u16(out, size.cols);
    buffer_put_u16(out, size.rows);
}

static void take_terminal_size(struct cursor *in, struct terminal_size *size)
{
    size->cols = cursor_u16(in);
    size->rows = cursor_u16(in);
}

bool terminal_size_decode(struct cursor in, struct terminal_size *size, struct error *err)
{
    take_terminal_size(&in, size);
    return cursor_finished(&in) || malformed("resize", err);
}

bool spawn_message_encode(const struct spawn_message *message, struct buffer *out,
                          struct error *err)
{
    terminal_size_encode(message->terminal, out);
    return exec_message_encode(&message->exec, out, err);
}

bool spawn_message_decode(struct cursor in, struct spawn_message *message, struct error *err)
{
    take_terminal_size(&in, &message->terminal);
    return exec_message_decode(in, &message->exec, err);
}

void spawn_message_clear(struct spawn_message *message)
{
    exec_message_clear(&message->exec);
}

void pack_message_encode(const struct pack_message *message, struct buffer *out)
{
    buffer_put_u32(out, message->entries);
    buffer_put_u32(out, message->depth);
    buffer_put_u64(out, (uint64_t)message->bytes);
    buffer_put_u8(out, message->is_layer);
    buffer_put_u8(out, message->is_whole);
}

bool pack_message_decode(struct cursor in, struct pack_message *message, struct error *err)
{
    message->entries = cursor_u32(&in);
    message->depth = cursor_u32(&in);
    message->bytes = (int64_t)cursor_u64(&in);
    uint8_t is_layer = cursor_u8(&in);
    uint8_t is_whole = cursor_u8(&in);
    message->is_layer = is_layer;
    message->is_whole = is_whole;
    return (cursor_finished(&in) && message->depth <= PACK_DEPTH_MAX && message->bytes >= 0 &&
            is_layer <= 1 && is_whole <= is_layer) ||
           malformed("pack", err);
}

void exit_message_encode(const struct exit_message *message, struct buffer *out)
{
    buffer_put_u8(out, message->start_errno);
    buffer_put_u8(out, message->code);
    buffer_put_u8(out, message->signal);
    buffer_put_u8(out, (uint8_t)((message->disk_full ? EXIT_DISK_FULL : 0) |
                                 (message->nothing_to_collect ? EXIT_NOTHING_TO_COLLECT : 0)));
}

bool exit_message_decode(struct cursor in, struct exit_message *message, struct error *err)
{
    message->start_errno = cursor_u8(&in);
    message->code = cursor_u8(&in);
    message->signal = cursor_u8(&in);
    uint8_t flags = cursor_u8(&in);
    message->disk_full = flags & EXIT_DISK_FULL;
    message->nothing_to_collect = flags & EXIT_NOTHING_TO_COLLECT;
    bool known_flags = (flags & ~(EXIT_DISK_FULL | EXIT_NOTHING_TO_COLLECT)) == 0;
    return (cursor_finished(&in) && known_flags && message->signal < NSIG) ||
           malformed("exit", err);
}

void usage_message_encode(const struct usage_message *message, struct buffer *out)
{
    buffer_put_u64(out, (uint64_t)message->cpu_ns);
    buffer_put_u64(out, (uint64_t)message->peak_memory_bytes);
    buffer_put_u8(out, message->ran_out_of_memory);
}

bool usage_message_decode(struct cursor in, struct usage_message *message, struct error *err)
{
    /* Far above what is true, and far below where a sum would overflow. */
    const uint64_t most = UINT64_C(1) << 60;
    uint64_t cpu_ns = cursor_u64(&in);
    uint64_t peak_bytes = cursor_u64(&in);
    uint8_t flag = cursor_u8(&in);
    if (!cursor_finished(&in) || cpu_ns > most || peak_bytes > most || flag > 1) {
        return malformed("usage", err);
    }
    *message = (struct usage_message){(int64_t)cpu_ns, (int64_t)peak_bytes, flag};
    return true;
}

void failure_encode(const struct error *failure, struct buffer *out)
{
    buffer_put_u8(out, (uint8_t)failure->kind);
    buffer_put_u8(out, (uint8_t)failure->errnum);
    buffer_put_string(out, failure->message);
}

bool failure_decode(struct cursor in, struct error *failure, struct error *err)
{
    uint8_t kind = cursor_u8(&in);
    uint8_t errnum = cursor_u8(&in);
    const char *text = cursor_string(&in);
    if (!cursor_finished(&in) || kind < ERROR_INVALID || kind > ERROR_SYSTEM) {
        return malformed("failure", err);
    }
    error_record(failure, kind, "%s", text);
    failure->errnum = errnum;
    /* It may quote a job's file names, and it ends up in JSON, in logs and on terminals. */
    for (unsigned char *c = (unsigned char *)failure->message; *c != '\0'; c++) {
        if (*c < ' ' || *c == 0x7f) {
            *c = '?';
        } else if (c[0] == 0xc2 && c[1] < 0xa0) { /* U+0080 to U+009F */
            c[0] = c[1] = '?';
        }
    }
    return true;
}
