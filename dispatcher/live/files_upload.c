#include "dispatcher/live/files_upload.h"

#include <string.h>
#include <sys/stat.h>

#include "lib/base/units.h"
#include "lib/http/gunzip.h"
#include "lib/http/multipart.h"
#include "lib/loop/alarm.h"
#include "lib/tar/stream.h"

#define STEP_BYTES ((size_t)(256 * KIB))
#define HELD_BYTES (2 * MIB)
#define FORM_FILES_MAX 10000

/* A few compressed bytes can make any number of steps, and other calls must have their turn. */
#define STEPS_PER_TURN 32

/* libarchive cannot wait for bytes, so it is only called with more at hand than one call takes. */
#define TAR_AHEAD_BYTES ((size_t)MIB)

enum advance {
    ADVANCE_FAILED,
    ADVANCE_TAKEN,
    ADVANCE_HUNGRY,
    ADVANCE_DONE,
};

struct upload_feed {
    struct errand *errand;
    enum advance (*convert)(struct upload_feed *feed, struct error *err);
    struct alarm *next_turn;
    bool is_reading, has_read_all, is_converted;
    struct gunzip *gunzip; /* or NULL */
    struct buffer plain;   /* of the body, and not yet converted */

    struct file_facts model;
    GStringChunk *texts; /* of the model */
    size_t files;
    struct multipart multipart;
    struct tar_reader *tar;
    int64_t member_left; /* of the tar's regular file in hand, or -1 */
};

static bool has_all(const struct upload_feed *feed)
{
    return feed->has_read_all && !(feed->gunzip && gunzip_has_more(feed->gunzip));
}

static struct cursor plain_bytes(const struct upload_feed *feed)
{
    return (struct cursor){buffer_bytes(&feed->plain), .left = buffer_size(&feed->plain)};
}

static void put_facts(struct upload_feed *feed, const struct file_facts *facts)
{
    feed->files++;
    errand_put(feed->errand, &(struct file_frame){FILE_FRAME_FACTS, .facts = *facts});
}

static void put_data(struct upload_feed *feed, struct cursor data)
{
    if (data.left > 0) {
        errand_put(feed->errand, &(struct file_frame){FILE_FRAME_DATA, .data = data});
    }
}

static void put_seal(struct upload_feed *feed)
{
    errand_put(feed->errand, &(struct file_frame){.kind = FILE_FRAME_SEAL});
}

/* The formats. */

static enum advance convert_bytes(struct upload_feed *feed, struct error *err)
{
    (void)err;
    if (feed->files == 0) {
        put_facts(feed, &feed->model);
    }
    put_data(feed, plain_bytes(feed));
    buffer_consume(&feed->plain, buffer_size(&feed->plain));
    if (!has_all(feed)) {
        return ADVANCE_HUNGRY;
    }
    put_seal(feed);
    return ADVANCE_DONE;
}

static bool begin_part(struct upload_feed *feed, struct error *err)
{
    struct file_facts facts = feed->model;
    facts.path = facts.path ?: feed->multipart.filename;
    if (!facts.path || !*facts.path) {
        return error_set(err, ERROR_INVALID, "give a path, or a file name for each part");
    }
    if (feed->model.path && feed->files > 0) {
        return error_set(err, ERROR_INVALID, "a form with a path can have only one file");
    }
    if (feed->files == FORM_FILES_MAX) {
        return error_set(err, ERROR_TOO_LARGE, "a form can have %d files at most", FORM_FILES_MAX);
    }
    put_facts(feed, &facts);
    return true;
}

static bool take_news(struct upload_feed *feed, struct error *err)
{
    const struct multipart *multipart = &feed->multipart;
    bool is_file = g_strcmp0(multipart->name, "file") == 0;
    if (is_file && multipart->news == MULTIPART_DATA) {
        put_data(feed, multipart->data);
    } else if (is_file && multipart->news == MULTIPART_PART_END) {
        put_seal(feed);
    } else if (multipart->news == MULTIPART_HUNGRY && has_all(feed)) {
        return error_set(err, ERROR_INVALID, "the form ends before its last boundary");
    }
    return !is_file || multipart->news != MULTIPART_PART || begin_part(feed, err);
}

static enum advance convert_form(struct upload_feed *feed, struct error *err)
{
    struct cursor in = plain_bytes(feed);
    if (!multipart_next(&feed->multipart, &in, err) || !take_news(feed, err)) {
        return ADVANCE_FAILED;
    }
    buffer_consume(&feed->plain, buffer_size(&feed->plain) - in.left);
    return feed->multipart.news == MULTIPART_HUNGRY ? ADVANCE_HUNGRY
           : feed->multipart.news == MULTIPART_END  ? ADVANCE_DONE
                                                    : ADVANCE_TAKEN;
}

static bool read_plain(void *context, void *data, size_t size, size_t *got, struct error *err)
{
    struct upload_feed *feed = context;
    *got = MIN(size, buffer_size(&feed->plain));
    memcpy(data, buffer_bytes(&feed->plain), *got);
    buffer_consume(&feed->plain, *got);
    return *got == size || has_all(feed) ||
           error_set(err, ERROR_TOO_LARGE, "a member of the archive has too many headers");
}

static enum file_type type_of(struct archive_entry *member)
{
    unsigned type = archive_entry_filetype(member);
    return archive_entry_hardlink(member) ? FILE_HARD_LINK
           : type == AE_IFREG             ? FILE_REGULAR
           : type == AE_IFDIR             ? FILE_FOLDER
           : type == AE_IFLNK             ? FILE_LINK
                                          : FILE_OTHER;
}

/* Owners, set-id bits, devices and named pipes are left out. */
static bool begin_member(struct upload_feed *feed, struct archive_entry *member, struct error *err)
{
    g_autofree char *path = tar_clean_name(archive_entry_pathname(member) ?: "", err);
    g_autofree char *first =
        path ? tar_clean_name(archive_entry_hardlink(member) ?: "", err) : NULL;
    struct file_facts facts = {
        .type = type_of(member),
        .mode = archive_entry_perm(member) & ACCESSPERMS,
        .modified_ms = CLAMP(archive_entry_mtime(member), 0, INT64_MAX / SECOND_MS) * SECOND_MS,
        .path = path,
        .target = type_of(member) == FILE_LINK ? archive_entry_symlink(member) : first,
    };
    if (!first || !files_check_path(path, err) || !files_check_path(facts.target, err)) {
        return false;
    }
    if (!*path && facts.type != FILE_FOLDER) {
        return error_set(err, ERROR_INVALID, "a member of the archive has no name");
    }
    if (*path && facts.type != FILE_OTHER) {
        put_facts(feed, &facts);
    }
    feed->member_left = facts.type == FILE_REGULAR ? MAX(archive_entry_size(member), 0) : -1;
    return true;
}

static bool continue_member(struct upload_feed *feed, struct error *err)
{
    size_t size = (size_t)MIN(feed->member_left, (int64_t)STEP_BYTES);
    g_autofree uint8_t *data = g_malloc(size + 1);
    struct byte_source contents = tar_reader_contents(feed->tar);
    if (!contents.read(contents.context, data, size, &size, err)) {
        return false;
    }
    put_data(feed, (struct cursor){data, .left = size});
    feed->member_left -= (int64_t)size;
    if (feed->member_left == 0) {
        put_seal(feed);
        feed->member_left = -1;
    }
    return true;
}

static enum advance convert_tar(struct upload_feed *feed, struct error *err)
{
    struct cursor in = plain_bytes(feed);
    if (in.left < TAR_AHEAD_BYTES && !has_all(feed)) {
        return ADVANCE_HUNGRY;
    }
    if (!feed->tar) {
        feed->tar = tar_reader_new((struct byte_source){read_plain, feed});
        if (!call_reserve(feed->errand->call, tar_reader_memory(in.next, in.left), err)) {
            return ADVANCE_FAILED;
        }
    }
    if (feed->member_left >= 0) {
        return continue_member(feed, err) ? ADVANCE_TAKEN : ADVANCE_FAILED;
    }
    struct archive_entry *member = NULL;
    if (!tar_reader_next(feed->tar, &member, err) || (member && !begin_member(feed, member, err))) {
        return ADVANCE_FAILED;
    }
    return member ? ADVANCE_TAKEN : ADVANCE_DONE;
}

/* The body. */

static void on_body(struct http_request *request, GBytes *bytes, const struct error *failure,
                    void *context)
{
    (void)request;
    struct upload_feed *feed = context;
    if (failure) {
        errand_give_up(feed->errand, failure);
        return;
    }
    size_t size = 0;
    const void *data = g_bytes_get_data(bytes, &size);
    feed->is_reading = false;
    feed->has_read_all = size < STEP_BYTES;
    if (feed->gunzip) {
        gunzip_offer(feed->gunzip, bytes, feed->has_read_all);
    } else if (feed->convert == convert_bytes) {
        put_data(feed, (struct cursor){data, .left = size}); /* which spares them a copy */
    } else {
        buffer_put(&feed->plain, data, size);
    }
    upload_feed_resume(feed);
}

static bool get_more(struct upload_feed *feed, struct error *err)
{
    if (feed->gunzip && gunzip_has_more(feed->gunzip)) {
        return gunzip_take(feed->gunzip, &feed->plain, STEP_BYTES, err);
    }
    feed->is_reading = true;
    http_request_read(feed->errand->call->request, STEP_BYTES, on_body, feed);
    return true;
}

/* What follows the end of a form or an archive is read too, and dropped. */
static bool take_step(struct upload_feed *feed, struct error *err)
{
    enum advance advance = feed->is_converted ? ADVANCE_DONE : feed->convert(feed, err);
    if (advance != ADVANCE_DONE) {
        return advance == ADVANCE_TAKEN || (advance == ADVANCE_HUNGRY && get_more(feed, err));
    }
    feed->is_converted = true;
    buffer_consume(&feed->plain, buffer_size(&feed->plain));
    if (!has_all(feed)) {
        return get_more(feed, err);
    }
    errand_put_end(feed->errand);
    return true;
}

void upload_feed_resume(struct upload_feed *feed)
{
    struct errand *errand = feed->errand;
    struct error err;
    for (int i = 0; !feed->is_reading && !errand->has_put_end && stream_has_room(errand->stream);
         i++) {
        if (i == STEPS_PER_TURN) {
            alarm_set(feed->next_turn, 1);
            return;
        }
        if (!take_step(feed, &err)) {
            errand_give_up(errand, &err);
        }
    }
}

static void on_turn(void *feed)
{
    upload_feed_resume(feed);
}

void upload_feed_free(struct upload_feed *feed)
{
    if (feed) {
        alarm_free(feed->next_turn);
        gunzip_free(feed->gunzip);
        buffer_clear(&feed->plain);
        g_string_chunk_free(feed->texts);
        multipart_clear(&feed->multipart);
        tar_reader_drop(&feed->tar);
        g_free(feed);
    }
}

static void copy_model(struct upload_feed *feed, const struct file_facts *model)
{
    const char *metadata = (const char *)model->metadata.next ?: "";
    feed->texts = g_string_chunk_new(256);
    feed->model = (struct file_facts){
        .type = FILE_REGULAR,
        .mode = model->mode,
        .modified_ms = FILE_TIME_NOW,
        .path = model->path ? g_string_chunk_insert(feed->texts, model->path) : NULL,
        .metadata.next = (const uint8_t *)g_string_chunk_insert_len(feed->texts, metadata,
                                                                    (gssize)model->metadata.left),
        .metadata.left = model->metadata.left,
    };
}

static bool prepare(struct upload_feed *feed, struct error *err)
{
    struct call *call = feed->errand->call;
    const char *encoding = http_request_header(call->request, "Content-Encoding") ?: "identity";
    if (g_ascii_strcasecmp(encoding, "gzip") == 0) {
        feed->gunzip = gunzip_new();
    } else if (g_ascii_strcasecmp(encoding, "identity") != 0) {
        return error_set(err, ERROR_INVALID, "the only Content-Encoding is gzip");
    }
    int64_t length = http_request_length(call->request);
    bool is_short = !feed->gunzip && length != HTTP_LENGTH_UNKNOWN && length < HELD_BYTES;
    return files_check_path(feed->model.path, err) &&
           call_reserve(call, is_short ? length : HELD_BYTES, err) &&
           (feed->convert != convert_form ||
            multipart_init(&feed->multipart,
                           http_request_header(call->request, "Content-Type") ?: "", err));
}

void files_upload(struct call *call, struct errand_request request, const struct errand_form *form,
                  enum upload_format format, const struct file_facts *model)
{
    request.verb = format == UPLOAD_TAR ? "mayfly:unpack" : "mayfly:write";
    struct errand *errand = errand_start(call, &request, form);
    if (!errand) {
        return;
    }
    struct upload_feed *feed = errand->feed = g_new(struct upload_feed, 1);
    *feed = (struct upload_feed){
        .errand = errand,
        .convert = format == UPLOAD_TAR    ? convert_tar
                   : format == UPLOAD_FORM ? convert_form
                                           : convert_bytes,
        .next_turn = alarm_new(call->services->base, on_turn, feed),
        .member_left = -1,
    };
    copy_model(feed, model);
    struct error err;
    if (!prepare(feed, &err)) {
        call_fail(call, &err);
    }
}
