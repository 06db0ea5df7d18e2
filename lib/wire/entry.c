/*
 * An entry is a version (1 byte), a kind (1), a mode (2), the lengths of its path (2) and of its
 * detail (2), a size (8), and then those two texts.
 */
#include "lib/wire/entry.h"

#include <string.h>
#include <sys/param.h>

#include "lib/base/cleanup.h"
#include "lib/base/fd.h"
#include "lib/wire/buffer.h"

#define ENTRY_VERSION 1
#define HEADER_SIZE 16
#define COPY_SIZE (64 * 1024)

static bool is_plain_path(const char *path)
{
    for (const char *step = path;; step++) {
        size_t length = strcspn(step, "/");
        if (length <= 2 && strspn(step, ".") == length) {
            return false;
        }
        step += length;
        if (*step == '\0') {
            return true;
        }
    }
}

static bool check(const struct entry *entry, struct error *err)
{
    if (entry->kind < ENTRY_END || entry->kind > ENTRY_HARD_LINK || entry->mode > 0777 ||
        entry->size < 0 ||
        (entry->size > 0 && entry->kind != ENTRY_FILE && entry->kind != ENTRY_MORE)) {
        return error_set(err, ERROR_INVALID, "an entry has a bad kind, mode or size");
    }
    if (strlen(entry->path) > ENTRY_PATH_MAX || strlen(entry->detail) > ENTRY_PATH_MAX) {
        return error_set(err, ERROR_INVALID, "a path is longer than %d bytes", ENTRY_PATH_MAX);
    }
    if ((entry->kind != ENTRY_END && !is_plain_path(entry->path)) ||
        (entry->kind == ENTRY_HARD_LINK && !is_plain_path(entry->detail))) {
        return error_set(err, ERROR_INVALID,
                         "a path must be relative, with no empty, \".\" or \"..\" step");
    }
    if (entry->kind == ENTRY_SYMLINK && entry->detail[0] == '\0') {
        return error_set(err, ERROR_INVALID, "a symbolic link has no target");
    }
    return true;
}

bool entry_write(int fd, const struct entry *entry, struct error *err)
{
    struct entry whole = *entry;
    whole.path = entry->path ? entry->path : "";
    whole.detail = entry->detail ? entry->detail : "";
    if (!check(&whole, err)) {
        return false;
    }
    CLEANUP(buffer_clear) struct buffer out = {0};
    buffer_put_u8(&out, ENTRY_VERSION);
    buffer_put_u8(&out, (uint8_t)whole.kind);
    buffer_put_u16(&out, (uint16_t)whole.mode);
    buffer_put_u16(&out, (uint16_t)strlen(whole.path));
    buffer_put_u16(&out, (uint16_t)strlen(whole.detail));
    buffer_put_u64(&out, (uint64_t)whole.size);
    buffer_put(&out, whole.path, strlen(whole.path));
    buffer_put(&out, whole.detail, strlen(whole.detail));
    return fd_write_all(fd, buffer_bytes(&out), buffer_size(&out), err);
}

bool entry_write_end(int fd, struct error *err)
{
    return entry_write(fd, &(struct entry){.kind = ENTRY_END}, err);
}

bool entry_read_bytes(int fd, void *data, size_t size, struct error *err)
{
    size_t got;
    return fd_read_full(fd, data, size, &got, err) &&
           (got == size || error_set(err, ERROR_INVALID, "the stream of files was cut short"));
}

static bool read_text(int fd, char *text, size_t length, struct error *err)
{
    if (length > ENTRY_PATH_MAX) {
        return error_set(err, ERROR_INVALID, "a path is longer than %d bytes", ENTRY_PATH_MAX);
    }
    text[length] = '\0';
    return entry_read_bytes(fd, text, length, err) &&
           (strlen(text) == length || error_set(err, ERROR_INVALID, "a path holds a zero byte"));
}

bool entry_read(int fd, struct entry *entry, struct entry_text *text, struct error *err)
{
    uint8_t header[HEADER_SIZE];
    if (!entry_read_bytes(fd, header, sizeof header, err)) {
        return false;
    }
    struct cursor in = {.next = header, .left = sizeof header};
    uint8_t version = cursor_u8(&in);
    if (version != ENTRY_VERSION) {
        return error_set(err, ERROR_INVALID, "an entry has version %u, not %u", version,
                         ENTRY_VERSION);
    }
    entry->kind = cursor_u8(&in);
    entry->mode = cursor_u16(&in);
    size_t path_length = cursor_u16(&in);
    size_t detail_length = cursor_u16(&in);
    entry->size = (int64_t)cursor_u64(&in);
    entry->path = text->path;
    entry->detail = text->detail;
    return read_text(fd, text->path, path_length, err) &&
           read_text(fd, text->detail, detail_length, err) && check(entry, err);
}

bool entry_copy_bytes(int from, int to, int64_t size, struct error *err)
{
    char data[COPY_SIZE];
    while (size > 0) {
        size_t count = (size_t)MIN(size, (int64_t)sizeof data);
        if (!entry_read_bytes(from, data, count, err) || !fd_write_all(to, data, count, err)) {
            return false;
        }
        size -= (int64_t)count;
    }
    return true;
}
