/* What a live sandbox's files travel in: frames and forms, cut into random pieces. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>
#include <glib.h>

#include "lib/base/cleanup.h"
#include "lib/http/multipart.h"
#include "lib/wire/files.h"

#define SEED 6
#define ROUNDS 500

static char *random_text(GRand *random, const char *alphabet, int most)
{
    int length = g_rand_int_range(random, 0, most);
    char *text = g_malloc0((size_t)length + 1);
    for (int i = 0; i < length; i++) {
        text[i] = alphabet[g_rand_int_range(random, 0, (int)strlen(alphabet))];
    }
    return text;
}

static struct cursor take_piece(GRand *random, struct cursor *in)
{
    size_t size = (size_t)g_rand_int_range(random, 1, 40);
    struct cursor piece = {in->next, .left = MIN(size, in->left)};
    in->next += piece.left;
    in->left -= piece.left;
    return piece;
}

/* The next frame that is not data, which goes to `data`. Its kind is 0 at the end. */
static struct file_frame next_frame(GRand *random, struct file_decoder *decoder, struct cursor *in,
                                    GString *data)
{
    struct file_frame frame = {0};
    struct error err;
    while (in->left > 0 && (frame.kind == 0 || frame.kind == FILE_FRAME_DATA)) {
        struct cursor piece = take_piece(random, in);
        assert_true(file_decoder_next(decoder, &piece, &frame, &err));
        g_string_append_len(data, (const char *)frame.data.next, (gssize)frame.data.left);
        *in = (struct cursor){piece.next, .left = in->left + piece.left};
    }
    return frame;
}

static void a_file_is_read_as_it_was_written(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    for (int round = 0; round < ROUNDS; round++) {
        g_autofree char *path = random_text(random, "a/\n\xff", 300);
        g_autofree char *content = random_text(random, "\1\2\3\4", 300);
        struct file_facts facts = {FILE_REGULAR,
                                   g_rand_int(random) & 07777,
                                   g_rand_int(random),
                                   -(int64_t)g_rand_int(random),
                                   path,
                                   .metadata = {(const uint8_t *)"k\0v", .left = 4}};
        CLEANUP(buffer_clear) struct buffer out = {0};
        file_frame_put(&out, &(struct file_frame){FILE_FRAME_FACTS, .facts = facts});
        file_frame_put(&out, &(struct file_frame){FILE_FRAME_DATA, .data.left = strlen(content)});
        buffer_put(&out, content, strlen(content));
        file_frame_put(&out, &(struct file_frame){.kind = FILE_FRAME_SEAL});

        CLEANUP(file_decoder_clear) struct file_decoder decoder = {0};
        struct cursor in = {buffer_bytes(&out), .left = buffer_size(&out)};
        g_autoptr(GString) data = g_string_new("");
        struct file_facts read = next_frame(random, &decoder, &in, data).facts;
        assert_string_equal(read.path, path);
        assert_int_equal(read.mode, facts.mode);
        assert_int_equal(read.size, facts.size);
        assert_int_equal(read.modified_ms, facts.modified_ms);
        assert_int_equal(read.metadata.left, 4);
        assert_int_equal(next_frame(random, &decoder, &in, data).kind, FILE_FRAME_SEAL);
        assert_string_equal(data->str, content);
        assert_true(in.left == 0 && file_decoder_is_idle(&decoder));
    }
}

static void a_frame_past_a_limit_is_refused(void **state)
{
    (void)state;
    g_autofree char *long_path = g_strnfill(FILE_BODY_MAX, 'x');
    const struct file_frame frames[] = {
        {FILE_FRAME_FACTS, .facts.path = long_path},
        {FILE_FRAME_FACTS, .facts.type = FILE_HARD_LINK + 1},
        {FILE_FRAME_FACTS, .facts.size = -1},
        {FILE_FRAME_FACTS, .facts.metadata = {(const uint8_t *)"lone", .left = 5}},
        {FILE_FRAME_CHANGE, .change = FILE_CHANGES_LOST + 1},
        {FILE_FRAME_ORDER, .order.offset = -1},
        {.kind = FILE_FRAME_CHANGE + 1},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(frames); i++) {
        CLEANUP(buffer_clear) struct buffer out = {0};
        CLEANUP(file_decoder_clear) struct file_decoder decoder = {0};
        file_frame_put(&out, &frames[i]);
        struct cursor in = {buffer_bytes(&out), .left = buffer_size(&out)};
        assert_false(file_decoder_next(&decoder, &in, &(struct file_frame){0}, &(struct error){0}));
    }
}

/* As "FILENAME=CONTENT;" for each part that is whole, and "." for the end. */
static char *read_form(GRand *random, struct cursor in)
{
    CLEANUP(multipart_clear) struct multipart form;
    struct error err;
    assert_true(multipart_init(&form, "multipart/form-data; boundary=\"b-b\"", &err));
    GString *found = g_string_new("");
    g_autoptr(GString) content = g_string_new("");
    struct cursor offered = {.next = in.next};
    while (form.news != MULTIPART_END && (form.news != MULTIPART_HUNGRY || in.left > 0)) {
        offered.left += form.news == MULTIPART_HUNGRY ? take_piece(random, &in).left : 0;
        assert_true(multipart_next(&form, &offered, &err));
        if (form.news == MULTIPART_DATA) {
            g_string_append_len(content, (const char *)form.data.next, (gssize)form.data.left);
        } else if (form.news == MULTIPART_PART_END) {
            g_string_append_printf(found, "%s=%s;", form.filename, content->str);
            g_string_truncate(content, 0);
        }
    }
    return g_string_free(g_string_append(found, form.news == MULTIPART_END ? "." : ""), false);
}

static void a_form_gives_its_parts_and_one_that_is_cut_only_whole_ones(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    for (int round = 0; round < ROUNDS; round++) {
        g_autoptr(GString) body = g_string_new(round % 2 ? "a preamble\r\n" : "");
        g_autoptr(GString) expected = g_string_new("");
        for (int parts = round % 5; parts > 0; parts--) {
            g_autofree char *name = random_text(random, "a;= \"\\", 12);
            g_autofree char *quoted = g_strescape(name, NULL);
            g_autoptr(GString) content = g_string_new("");
            for (int scraps = g_rand_int_range(random, 0, 30); scraps > 0; scraps--) {
                g_string_append_len(content, "\r\n--b-", g_rand_int_range(random, 0, 7));
            }
            g_string_append_printf(body,
                                   "--b-b\r\nContent-Disposition: form-data; filename=\"%s\"; "
                                   "name=file\r\n\r\n%s\r\n",
                                   quoted, content->str);
            g_string_append_printf(expected, "%s=%s;", name, content->str);
        }
        g_string_append(body, "--b-b--");
        struct cursor in = {(const uint8_t *)body->str, .left = body->len};
        g_autofree char *whole = read_form(random, in);
        assert_string_equal(whole, g_string_append_c(expected, '.')->str);

        in.left = (size_t)g_rand_int_range(random, 0, (int)body->len);
        g_autofree char *cut = read_form(random, in);
        assert_true(g_str_has_prefix(whole, cut) && !g_str_has_suffix(cut, "."));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_is_read_as_it_was_written),
        cmocka_unit_test(a_frame_past_a_limit_is_refused),
        cmocka_unit_test(a_form_gives_its_parts_and_one_that_is_cut_only_whole_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
