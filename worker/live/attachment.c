#include "worker/live/attachment.h"

#include "worker/sandbox/live_task.h"

/*
 * How much a reader is sent beyond its room. That covers what is on its way when a command is held
 * back, so the reader that paces it never depends on what is kept.
 */
#define OVERDRAFT_BYTES ((size_t)1024 * 1024)

#define LISTENERS_MAX 256

struct attachment {
    struct live_command *command;
    struct command_listener listener;
    struct stream *stream;
    struct tie *tie;

    /* Does what it can now. Returns whether that was all, and sets `err` if it failed. */
    bool (*advance)(struct attachment *attachment, struct error *err);

    struct place place;
    int64_t last_offset; /* INT64_MAX for a follower */
    size_t overdraft;
    bool is_greeted;
    bool closes_input, has_input_ended, has_lost_input;
};

static void detach(struct attachment *attachment, const struct error *err)
{
    live_untie(attachment->tie);
    stream_close(attachment->stream, err);
    command_leave(attachment->command, &attachment->listener);
    g_free(attachment);
}

static void on_cut(void *context, const struct error *why)
{
    struct attachment *attachment = context;
    attachment->tie = NULL;
    detach(attachment, why);
}

static void on_stirred(void *context)
{
    struct attachment *attachment = context;
    struct live_command *command = attachment->command;
    struct error err;
    err.kind = 0;
    if (command->phase == COMMAND_REFUSED) {
        detach(attachment, command->refusal);
    } else if (attachment->advance(attachment, &err) || stream_is_closed(attachment->stream)) {
        detach(attachment, err.kind != 0 ? &err : NULL);
    } else {
        command_pace(command);
    }
}

static void attach(struct live_command *command, struct stream *stream, struct attachment model)
{
    if (command->listeners.length >= LISTENERS_MAX) {
        struct error err;
        error_record(&err, ERROR_OVER_QUOTA, "the command has %d readers and writers already",
                     LISTENERS_MAX);
        stream_close(stream, &err);
        return;
    }
    struct attachment *attachment = g_memdup2(&model, sizeof model);
    attachment->command = command;
    attachment->stream = stream;
    attachment->tie = live_tie(command->live, on_cut, attachment);
    attachment->listener = (struct command_listener){.stirred = on_stirred, .context = attachment};
    command_listen(command, &attachment->listener);
    stream_watch(stream, on_stirred, attachment);
}

static void put_record(const struct attachment *attachment)
{
    stream_put_note(attachment->stream, json_copy(attachment->command->record));
}

static void take_input(struct attachment *attachment)
{
    struct live_command *command = attachment->command;
    struct piece piece;
    while ((!command->is_input_open || task_has_room(command->task)) &&
           stream_take(attachment->stream, &piece) && piece.kind != PIECE_CLOSED) {
        if (piece.kind == PIECE_BYTES && command->is_input_open) {
            task_write(command->task, g_bytes_get_data(piece.bytes, NULL),
                       g_bytes_get_size(piece.bytes));
        } else if (piece.kind == PIECE_BYTES) {
            attachment->has_lost_input = true;
        } else if (piece.kind == PIECE_END) {
            attachment->has_input_ended = true;
            if (attachment->closes_input) {
                command_close_input(command);
            }
        }
    }
}

static void put_output(struct attachment *attachment)
{
    const struct transcript *transcript = &attachment->command->transcript;
    while (attachment->place.offset < MIN(transcript->end, attachment->last_offset)) {
        if (stream_has_room(attachment->stream)) {
            attachment->overdraft = 0;
        } else if (attachment->overdraft >= OVERDRAFT_BYTES) {
            return;
        }
        struct excerpt excerpt = transcript_read(transcript, &attachment->place);
        if (excerpt.data) {
            stream_put_bytes(attachment->stream, excerpt.kind, excerpt.data, excerpt.size);
            attachment->overdraft += excerpt.size;
        } else {
            stream_put_note(attachment->stream,
                            json_pack("{sI}", "skipped", (json_int_t)excerpt.size));
        }
    }
}

static bool advance_reader(struct attachment *attachment, struct error *err)
{
    (void)err;
    const struct live_command *command = attachment->command;
    if (command->phase == COMMAND_STARTING) {
        return false;
    }
    if (!attachment->is_greeted) {
        attachment->is_greeted = true;
        put_record(attachment);
    }
    put_output(attachment);
    if (attachment->last_offset == INT64_MAX) {
        take_input(attachment);
        attachment->listener.appetite =
            stream_has_room(attachment->stream) ? APPETITE_HUNGRY : APPETITE_FULL;
    }
    int64_t end = command->phase == COMMAND_ENDED ? command->transcript.end : INT64_MAX;
    bool is_over = attachment->place.offset >= MIN(end, attachment->last_offset);
    if (is_over) {
        put_record(attachment);
    }
    return is_over;
}

void attach_reader(struct live_command *command, struct stream *stream, int64_t offset,
                   bool follows)
{
    attach(command, stream,
           (struct attachment){.advance = advance_reader,
                               .place.offset = offset,
                               .last_offset = follows ? INT64_MAX : command->transcript.end,
                               .closes_input = true});
}

static bool advance_writer(struct attachment *attachment, struct error *err)
{
    take_input(attachment);
    if (attachment->has_lost_input) {
        error_record(
            err, ERROR_CONFLICT, "%s",
            attachment->command->task
                ? "the command's stdin is closed; to keep it open, start it with stdin: true"
                : "the command has ended");
    }
    return attachment->has_lost_input || attachment->has_input_ended;
}

void attach_writer(struct live_command *command, struct stream *stream, bool closes_input)
{
    attach(command, stream,
           (struct attachment){.advance = advance_writer, .closes_input = closes_input});
}

static bool await_start(struct attachment *attachment, struct error *err)
{
    (void)err;
    bool has_started = attachment->command->phase != COMMAND_STARTING;
    if (has_started) {
        put_record(attachment);
    }
    return has_started;
}

void attach_for_start(struct live_command *command, struct stream *stream)
{
    attach(command, stream, (struct attachment){.advance = await_start});
}

static bool await_end(struct attachment *attachment, struct error *err)
{
    (void)err;
    return attachment->command->phase == COMMAND_ENDED;
}

void attach_for_end(struct live_command *command, struct stream *stream)
{
    attach(command, stream, (struct attachment){.advance = await_end});
}
