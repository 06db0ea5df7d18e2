/* What the worker makes of a job's files and its lines of progress. */
#include <string.h>

#include "lib/digest/digest.h"
#include "schemas/progress.h"
#include "tests/fuzz/fuzz.h"
#include "worker/run/outputs.h"

/* The store is a buffer, and is its own writer. */
WRAPPER(blob_writer_new);
WRAPPER(blob_writer_write);
WRAPPER(blob_writer_commit);
WRAPPER(blob_writer_free);

struct blob_writer *wrapped_blob_writer_new(struct blob_store *store, const char *key,
                                            struct error *err)
{
    (void)key, (void)err;
    return (struct blob_writer *)store;
}

bool wrapped_blob_writer_write(struct blob_writer *writer, const void *data, size_t size,
                               struct error *err)
{
    (void)err;
    buffer_put((struct buffer *)writer, data, size);
    return true;
}

bool wrapped_blob_writer_commit(struct blob_writer *writer, struct error *err)
{
    (void)writer, (void)err;
    return true;
}

void wrapped_blob_writer_free(struct blob_writer *writer)
{
    (void)writer;
}

/* The harvest can be stored, and each file is in the archive where it says. */
static void check_harvest(const struct harvest *harvest, const struct buffer *archive)
{
    struct error err;
    g_autoptr(GBytes) packed = outcome_pack(&(struct outcome){
        .outputs = harvest->outputs, .offsets = harvest->offsets, .value = harvest->value});
    struct outcome outcome = {0};
    json_auto_t *document =
        outcome_unpack(g_bytes_get_data(packed, NULL), g_bytes_get_size(packed), &outcome, &err);
    REQUIRE(document);
    for (size_t i = 0; i < json_array_size(harvest->outputs); i++) {
        const json_t *listed = json_array_get(harvest->outputs, i);
        const char *path = json_string_value(json_object_get(listed, "path"));
        struct output output = {0};
        int64_t offset;
        REQUIRE(text_rule_check(&path_rule, path, strlen(path), &err));
        REQUIRE(outcome_find_output(&outcome, path, &output, &offset));
        REQUIRE((size_t)(offset + output.size) <= buffer_size(archive));
        struct digest digest = digest_of(buffer_bytes(archive) + offset, (size_t)output.size);
        REQUIRE(g_str_equal(digest_to_hex(digest).text, output.sha256));
    }
    const char *value = harvest->value ?: "null";
    g_autofree char *checked = result_check_value(value, strlen(value), &err);
    REQUIRE(checked);
}

/* A byte that says whether the job has lanes, and the entry stream of its pack. */
void fuzz_outputs(struct cursor in)
{
    json_auto_t *lanes = cursor_u8(&in) & 1 ? json_pack("{s{} s{}}", "a", "b") : NULL;
    struct job job = {.lanes = lanes, .limits.disk_bytes = MIB};
    AUTO_CLOSE int fd = fuzz_file(in.next, in.left);
    CLEANUP(buffer_clear) struct buffer archive = {0};
    CLEANUP(harvest_clear) struct harvest harvest = {0};
    struct error err;
    if (outputs_store((struct blob_store *)&archive, (struct attempt){"p", "j", "t"}, &job, fd,
                      &harvest, &(bool){false}, &err)) {
        check_harvest(&harvest, &archive);
    } else {
        /* Any other kind would be taken for mayfly's own failure, and spend no attempt. */
        REQUIRE(err.kind == ERROR_INVALID || err.kind == ERROR_TOO_LARGE);
        fuzz_check_error(&err);
    }
}

void fuzz_progress(struct cursor in)
{
    double fraction;
    g_autofree char *message = progress_parse((const char *)in.next, in.left, &fraction);
    REQUIRE(fraction == PROGRESS_UNKNOWN || (fraction >= 0 && fraction <= 1));
    json_auto_t *written = progress_write(fraction, message);
    REQUIRE(written);
    for (const char *at = message; *at; at = g_utf8_next_char(at)) {
        REQUIRE(!g_unichar_iscntrl(g_utf8_get_char(at)));
    }
}
