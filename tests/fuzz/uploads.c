/* What a live sandbox's files travel in. Each must read the same in whatever pieces it arrives. */
#include <string.h>

#include "lib/http/gunzip.h"
#include "lib/http/multipart.h"
#include "lib/wire/files.h"
#include "tests/fuzz/fuzz.h"

#define UNPACKED_MAX ((size_t)256 * 1024)

/* Writes down what it finds in `in`, taken `piece_bytes` at a time. False if it refuses. */
typedef bool reading(struct cursor in, size_t piece_bytes, struct buffer *found, struct error *err);

/* The first byte is the size of the pieces. */
static void compare_readings(struct cursor in, reading *read_all)
{
    size_t piece_bytes = (size_t)cursor_u8(&in) + 1;
    CLEANUP(buffer_clear) struct buffer whole = {0};
    CLEANUP(buffer_clear) struct buffer pieced = {0};
    struct error err;
    bool is_good = read_all(in, in.left + 1, &whole, &err);
    REQUIRE(read_all(in, piece_bytes, &pieced, &err) == is_good);
    if (!is_good) {
        fuzz_check_error(&err);
        return;
    }
    REQUIRE(buffer_size(&whole) == buffer_size(&pieced) &&
            memcmp(buffer_bytes(&whole), buffer_bytes(&pieced), buffer_size(&whole)) == 0);
}

static bool read_frames(struct cursor in, size_t piece_bytes, struct buffer *found,
                        struct error *err)
{
    CLEANUP(file_decoder_clear) struct file_decoder decoder = {0};
    struct cursor piece = {0};
    while (piece.left > 0 || (piece = fuzz_take(&in, piece_bytes)).left > 0) {
        struct file_frame frame;
        size_t before = buffer_size(found);
        if (!file_decoder_next(&decoder, &piece, &frame, err)) {
            return false;
        }
        buffer_put(found, frame.data.next, frame.data.left);
        if (frame.kind != 0 && frame.kind != FILE_FRAME_DATA) {
            file_frame_put(found, &frame);
            size_t size = buffer_size(found) - before;
            REQUIRE(memcmp(buffer_bytes(found) + before, piece.next - size, size) == 0);
        }
        REQUIRE(buffer_size(&decoder.held) <= FILE_HEADER_SIZE + FILE_BODY_MAX);
    }
    return true;
}

void fuzz_file_frames(struct cursor in)
{
    compare_readings(in, read_frames);
}

static void note_news(const struct multipart *form, struct buffer *found)
{
    if (form->news == MULTIPART_DATA) {
        buffer_put(found, form->data.next, form->data.left);
    } else if (form->news != MULTIPART_HUNGRY) {
        buffer_put_u8(found, (uint8_t)form->news);
        buffer_put_string(found, form->name ?: "");
        buffer_put_string(found, form->filename ?: "");
    }
}

/* Its first line is the Content-Type. */
static bool read_form(struct cursor in, size_t piece_bytes, struct buffer *found, struct error *err)
{
    g_autofree char *type = fuzz_take_text(&in, '\n');
    CLEANUP(multipart_clear) struct multipart form;
    struct cursor offered = {.next = in.next};
    bool is_good = multipart_init(&form, type, err);
    while (is_good && form.news != MULTIPART_END) {
        if (form.news == MULTIPART_HUNGRY) {
            REQUIRE(offered.left < MULTIPART_HEADERS_MAX);
            if (in.left == 0) {
                return error_set(err, ERROR_INVALID, "it is cut short");
            }
            offered.left += fuzz_take(&in, piece_bytes).left;
        }
        is_good = multipart_next(&form, &offered, err);
        note_news(&form, found);
    }
    return is_good;
}

void fuzz_multipart(struct cursor in)
{
    compare_readings(in, read_form);
}

static bool read_gzip(struct cursor in, size_t piece_bytes, struct buffer *found, struct error *err)
{
    struct gunzip *gunzip = gunzip_new();
    bool is_good = true;
    do {
        struct cursor piece = fuzz_take(&in, piece_bytes);
        g_autoptr(GBytes) bytes = g_bytes_new(piece.next, piece.left);
        gunzip_offer(gunzip, bytes, in.left == 0);
        while (is_good && gunzip_has_more(gunzip)) {
            is_good = gunzip_take(gunzip, found, 16 * piece_bytes, err) &&
                      (buffer_size(found) < UNPACKED_MAX ||
                       error_set(err, ERROR_TOO_LARGE, "that is enough"));
        }
    } while (is_good && in.left > 0);
    gunzip_free(gunzip);
    return is_good;
}

void fuzz_gunzip(struct cursor in)
{
    compare_readings(in, read_gzip);
}
