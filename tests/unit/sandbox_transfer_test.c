#include "tests/unit/sandbox_rig.h"

#define TEXT_FILE(name, text)                                                                \
    {                                                                                        \
        ENTRY_FILE, .mode = 0644, .size = sizeof(text) - 1, .path = (name), .detail = (text) \
    }
#define ENTRIES(...) ((const struct entry[]){__VA_ARGS__, {.kind = ENTRY_END}})

static const struct pack_bounds roomy = {.entries = 100000, .depth = 32, .bytes = 4 * GIB};

/* A file's `detail` is its content here; without one it is all zeroes. Kind 0 cuts the stream. */
struct writer {
    const struct entry *entries;
    int fd;
};

static void *write_entries(void *context)
{
    const struct writer *writer = context;
    AUTO_CLOSE int fd = writer->fd;
    AUTO_CLOSE int zeroes = open("/dev/zero", O_RDONLY | O_CLOEXEC);
    struct error err;
    for (const struct entry *entry = writer->entries;
         entry_write(fd, entry, &err) && entry->kind != ENTRY_END; entry++) {
        if (entry->detail ? !fd_write_all(fd, entry->detail, (size_t)entry->size, &err)
                          : !entry_copy_bytes(zeroes, fd, entry->size, &err)) {
            break;
        }
    }
    return NULL;
}

static bool unpack(struct box *box, const struct entry *entries, struct error *err)
{
    struct outcome outcome = {0};
    struct writer writer = {entries, sandbox_unpack(box->sandbox, outcome_record, &outcome, err)};
    assert_true(writer.fd >= 0);
    GThread *thread = g_thread_new("writer", write_entries, &writer);
    box_await(box, &outcome.over);
    g_thread_join(thread);
    return outcome_await(&outcome, err);
}

/* Lists a stream as lines "path mode size start-of-content" or "path is a ...", and then "end". */
static void *list_entries(void *context)
{
    AUTO_CLOSE int fd = GPOINTER_TO_INT(context);
    AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    GString *listing = g_string_new("");
    struct entry entry;
    struct entry_text text;
    struct error err;
    while (entry_read(fd, &entry, &text, &err)) {
        char start[17] = "";
        int64_t shown = MIN(entry.size, 16);
        if (entry.kind == ENTRY_END) {
            g_string_append(listing, "end");
        } else if (entry.kind == ENTRY_SKIPPED) {
            g_string_append_printf(listing, "%s is %s\n", entry.path, entry.detail);
        } else if (entry_read_bytes(fd, start, (size_t)shown, &err) &&
                   entry_copy_bytes(fd, nowhere, entry.size - shown, &err)) {
            g_string_append_printf(listing, "%s %o %" G_GINT64_FORMAT " %s\n", entry.path,
                                   entry.mode, entry.size, start);
        }
    }
    return listing;
}

/* The listing goes to box->out. */
static bool pack(struct box *box, struct pack_bounds bounds, struct error *err)
{
    struct outcome outcome = {0};
    int fd = sandbox_pack(box->sandbox, &bounds, outcome_record, &outcome, err);
    assert_true(fd >= 0);
    GThread *thread = g_thread_new("reader", list_entries, GINT_TO_POINTER(fd));
    box_await(box, &outcome.over);
    g_string_free(box->out, true);
    box->out = g_thread_join(thread);
    assert_int_equal(g_str_has_suffix(box->out->str, "end"), !outcome.failed);
    return outcome_await(&outcome, err);
}

TEST(inputs_arrive_as_the_users_with_their_modes_and_parents)
{
    AUTO_BOX box = box_new(&usual_limits);
    struct error err;
    assert_ok(unpack(box,
                     ENTRIES(TEXT_FILE("a/b/note", "first"), TEXT_FILE("a/b/note", "second"),
                             {ENTRY_FILE, .mode = 0777, .path = "empty"},
                             {ENTRY_DIRECTORY, .mode = 0550, .path = "a"},
                             {ENTRY_SYMLINK, .path = "link", .detail = "a/b/note"}),
                     &err));
    assert_string_equal(box_output(box, SH("stat -c '%n %u %a' a a/b a/b/note empty; cat link")),
                        "a 1000 750\na/b 1000 755\na/b/note 1000 644\nempty 1000 777\nsecond");
}

TEST(an_input_never_goes_through_a_file_or_a_link)
{
    AUTO_BOX box = box_new(&usual_limits);
    struct error err;
    assert_fails(unpack(box, ENTRIES(TEXT_FILE("a", "x"), TEXT_FILE("a/b", "y")), &err),
                 ERROR_INVALID, "a/b: Not a directory");
    struct entry to_tmp = {ENTRY_SYMLINK, .path = "l", .detail = "/tmp"};
    assert_fails(unpack(box, ENTRIES(to_tmp, TEXT_FILE("l/b", "y")), &err), ERROR_INVALID, "l/b");
    struct entry twin = {ENTRY_HARD_LINK, .path = "twin", .detail = "l/b"};
    assert_fails(unpack(box, ENTRIES(twin), &err), ERROR_INVALID, "twin: Not a directory");
    assert_fails(unpack(box, ENTRIES(TEXT_FILE("out", "y")), &err), ERROR_INVALID, "directory");
    assert_ok(unpack(box, ENTRIES(TEXT_FILE("l", "in place of the link")), &err));
    assert_string_equal(box_output(box, SH("ls -A /tmp; cat l")), "in place of the link");
}

TEST(inputs_that_are_cut_short_or_too_large_fail)
{
    struct limits limits = usual_limits;
    limits.disk_bytes = 8 * MIB;
    AUTO_BOX box = box_new(&limits);
    struct error err;
    assert_fails(unpack(box, ENTRIES(TEXT_FILE("a", "x"), {0}), &err), ERROR_INVALID, "cut short");
    assert_false(unpack(box, ENTRIES({ENTRY_FILE, .size = 20 * MIB, .path = "big"}), &err));
    assert_int_equal(err.errnum, ENOSPC);
}

TEST(outputs_are_the_result_and_the_regular_files_below_out)
{
    AUTO_BOX box = box_new(&usual_limits);
    box_output(box, SH("mkdir -p out/a/b out/empty; printf hi >out/a/b/f; chmod 4750 out/a/b/f\n"
                       "ln -s /etc/passwd out/link; mkfifo out/pipe; printf {} >result.json; >x"));
    assert_false(box->exit.nothing_to_collect);
    struct error err;
    assert_ok(pack(box, roomy, &err));
    assert_true(g_str_has_prefix(box->out->str, "result.json 644 2 {}\n"));
    assert_contains(box->out->str, "\nout/a/b/f 750 2 hi\n");
    assert_contains(box->out->str, "\nout/link is a symbolic link\n");
    assert_contains(box->out->str, "\nout/pipe is a named pipe\n");
    g_auto(GStrv) lines = g_strsplit(box->out->str, "\n", -1);
    assert_int_equal(g_strv_length(lines), 5);
}

TEST(out_may_be_missing_or_no_folder)
{
    AUTO_BOX box = box_new(&usual_limits);
    struct error err;
    box_output(box, SH("rmdir out"));
    assert_true(box->exit.nothing_to_collect);
    box_output(box, SH("ln -s /etc out; mkdir result.json"));
    assert_false(box->exit.nothing_to_collect);
    assert_ok(pack(box, roomy, &err));
    assert_string_equal(box->out->str, "result.json is a directory\nout is a symbolic link\nend");
}

TEST(outputs_are_read_as_the_user_who_ran_the_command)
{
    AUTO_BOX box = box_new(&usual_limits);
    struct error err;
    box_output(box, ROOT_SH("umask 077; printf secret >out/roots"));
    assert_ok(pack(box, roomy, &err));
    assert_string_equal(box->out->str, "out/roots 600 6 secret\nend");
    box_output(box, SH("true"));
    assert_fails(pack(box, roomy, &err), ERROR_INVALID, "out/roots: Permission denied");
}

TEST(each_bound_on_outputs_is_exact)
{
    AUTO_BOX box = box_new(&usual_limits);
    box_output(box, SH("mkdir out/a; truncate -s 600 out/a/f out/g"));
    struct error err;
    assert_ok(pack(box, (struct pack_bounds){3, 2, 1200}, &err));
    assert_fails(pack(box, (struct pack_bounds){2, 2, 1200}, &err), ERROR_TOO_LARGE, "2 files");
    assert_fails(pack(box, (struct pack_bounds){3, 1, 1200}, &err), ERROR_TOO_LARGE, "deep");
    assert_fails(pack(box, (struct pack_bounds){3, 2, 1199}, &err), ERROR_TOO_LARGE, "larger");
}

TEST(a_transfer_ends_when_it_is_killed_or_its_reader_goes)
{
    AUTO_BOX box = box_new(&usual_limits);
    box_output(box, SH("truncate -s 1G out/big"));
    struct error err;
    struct outcome outcome = {0};
    close(sandbox_pack(box->sandbox, &roomy, outcome_record, &outcome, &err));
    assert_fails(outcome_await(&outcome, &err), ERROR_SYSTEM, "not read");

    outcome = (struct outcome){0};
    AUTO_CLOSE int unread = sandbox_pack(box->sandbox, &roomy, outcome_record, &outcome, &err);
    rig_idle(50);
    sandbox_kill(box->sandbox);
    assert_fails(outcome_await(&outcome, &err), ERROR_SYSTEM, "killed");

    outcome = (struct outcome){0};
    AUTO_CLOSE int unwritten = sandbox_unpack(box->sandbox, outcome_record, &outcome, &err);
    sandbox_kill(box->sandbox);
    assert_fails(outcome_await(&outcome, &err), ERROR_SYSTEM, "killed");
    assert_int_equal(write(unwritten, "x", 1), -1);
    assert_string_equal(box_output(box, SH("echo well")), "well\n");
}

TEST(many_small_files_pass_through_the_tightest_limits)
{
    enum {
        COUNT = 30000
    };
    g_autoptr(GStringChunk) names = g_string_chunk_new(4096);
    g_autofree struct entry *entries = g_new0(struct entry, COUNT + 1);
    for (int i = 0; i < COUNT; i++) {
        g_autofree char *name = g_strdup_printf("out/%d/%d", i / 1000, i);
        entries[i] =
            (struct entry){ENTRY_FILE, 0644, 3000, g_string_chunk_insert(names, name), NULL};
    }
    entries[COUNT].kind = ENTRY_END;
    struct limits limits = {10, .memory_bytes = 8 * MIB, .disk_bytes = GIB, .processes = 1};
    AUTO_BOX box = box_new(&limits);
    struct error err;
    assert_ok(unpack(box, entries, &err));
    assert_ok(pack(box, roomy, &err));
    assert_contains(box->out->str, "out/29/29999 644 3000 \n");
}

TEST(two_gibibytes_pass_through_64_mebibytes_and_do_not_count_as_use)
{
    struct limits limits = usual_limits;
    limits.memory_bytes = 64 * MIB;
    limits.disk_bytes = 3 * GIB;
    AUTO_BOX box = box_new(&limits);
    struct error err;
    assert_ok(
        unpack(box, ENTRIES({ENTRY_FILE, .mode = 0600, .size = 2 * GIB, .path = "in"}), &err));
    struct sandbox_usage usage = box_measure(box);
    assert_in_range(usage.cpu_ms, 0, 20);
    assert_in_range(usage.peak_memory_bytes, 0, 2 * MIB);
    box_output(box, SH("head -c 300M in >copy; mv in out/"));
    assert_ok(pack(box, roomy, &err));
    assert_string_equal(box->out->str, "out/in 600 2147483648 \nend");
    assert_int_equal(box_measure(box).oom_kills, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inputs_arrive_as_the_users_with_their_modes_and_parents),
        cmocka_unit_test(an_input_never_goes_through_a_file_or_a_link),
        cmocka_unit_test(inputs_that_are_cut_short_or_too_large_fail),
        cmocka_unit_test(outputs_are_the_result_and_the_regular_files_below_out),
        cmocka_unit_test(out_may_be_missing_or_no_folder),
        cmocka_unit_test(outputs_are_read_as_the_user_who_ran_the_command),
        cmocka_unit_test(each_bound_on_outputs_is_exact),
        cmocka_unit_test(a_transfer_ends_when_it_is_killed_or_its_reader_goes),
        cmocka_unit_test(many_small_files_pass_through_the_tightest_limits),
        cmocka_unit_test(two_gibibytes_pass_through_64_mebibytes_and_do_not_count_as_use),
    };
    return cmocka_run_group_tests(tests, rig_set_up, rig_tear_down);
}
