/* mayfly sandbox cp. Every local name comes from the command line or through unpack_into(). */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/folder_tar.h"
#include "cli/input_file.h"
#include "cli/landing.h"
#include "cli/member.h"
#include "cli/sandbox/unpack.h"
#include "cli/sandbox/verbs.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"

#define STREAM "-"

/* One source on its way. */
struct copy {
    const struct box *box;
    const char *from, *to; /* paths, without the sandbox's id */
    bool needs_folder;     /* there are several sources */
};

/* What is at a path in the sandbox, with links followed. */
struct finding {
    bool is_folder;
    mode_t mode;
    int64_t size; /* or -1 */
};

static bool find(const struct box *box, const char *path, struct finding *found, struct error *err)
{
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    if (!box_stat(box, path, &reply, err)) {
        return false;
    }
    const json_t *entry = json_object_get(reply.json, "entry");
    bool is_link = g_str_equal(member_text(entry, "type"), "link");
    found->is_folder = g_str_equal(member_text(entry, is_link ? "target_type" : "type"), "folder");
    found->mode = is_link ? 0666 : (mode_t)g_ascii_strtoull(member_text(entry, "mode"), NULL, 8);
    found->size = is_link || found->is_folder ? -1 : member_number(entry, "size");
    return true;
}

/* Where the copy goes: into a folder under its own name, or else to the very path. To be freed. */
static char *choose_target(const struct copy *copy, bool is_folder, bool to_folder,
                           struct error *err)
{
    if (!to_folder && (copy->needs_folder || (!is_folder && g_str_has_suffix(copy->to, "/")))) {
        error_record(err, ERROR_INVALID, "%s is not a folder", copy->to);
        return NULL;
    }
    g_autofree char *name = g_path_get_basename(copy->from);
    bool is_nameless = g_strv_contains((const char *[]){".", "..", "/", "~", STREAM, NULL}, name);
    return to_folder && !is_nameless ? g_build_filename(copy->to, name, NULL) : g_strdup(copy->to);
}

/* Bytes on their way in either direction, with a line that shows how far they are. */
struct transfer {
    http_source_fn *read;
    void *context;
    struct progress progress;
};

static bool read_counted(void *context, void *buffer, size_t size, size_t *got, struct error *err)
{
    struct transfer *transfer = context;
    if (!transfer->read(transfer->context, buffer, size, got, err)) {
        return false;
    }
    progress_add(&transfer->progress, *got);
    return true;
}

static bool put(const struct box *box, const GString *route, struct transfer transfer,
                struct error *err)
{
    /* No length is promised, since even a file may change size while it is read. */
    struct http_call call = {"PUT",
                             route->str,
                             .source = read_counted,
                             .context = &transfer,
                             .body_size = -1,
                             .silence_ms = SANDBOX_SILENCE_MS};
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    bool is_stored = box_start(box, call, err) && api_read_reply(box->api, &reply, err);
    progress_clear(&transfer.progress);
    return is_stored;
}

static bool put_folder(const struct copy *copy, const char *target, struct error *err)
{
    CLEANUP(folder_tar_drop) struct folder_tar *tar = folder_tar_new(copy->from, err);
    g_autoptr(GString) route = box_file_route(copy->box, "archive", target);
    struct transfer transfer = {folder_tar_read, tar, progress_start("copying", copy->from, -1)};
    return tar && put(copy->box, route, transfer, err);
}

static bool copy_in(const struct copy *copy, struct error *err)
{
    bool is_stream = g_str_equal(copy->from, STREAM);
    AUTO_CLOSE int fd = input_file_open(copy->from, err);
    struct stat status;
    struct finding there = {0};
    if (fd < 0 || (fstat(fd, &status) < 0 && !error_from_errno(err, "stat")) ||
        (!find(copy->box, copy->to, &there, err) && err->kind != ERROR_NOT_FOUND)) {
        return false;
    }
    bool is_folder = S_ISDIR(status.st_mode);
    g_autofree char *target = choose_target(copy, is_folder, there.is_folder, err);
    if (!target || is_folder) {
        return target && put_folder(copy, target, err);
    }
    bool is_archive = is_stream && there.is_folder;
    g_autoptr(GString) route = box_file_route(copy->box, is_archive ? "archive" : "files", target);
    bool is_file = S_ISREG(status.st_mode);
    if (is_file && !is_stream) {
        g_string_append_printf(route, "&mode=%04o", status.st_mode & ACCESSPERMS);
    }
    struct transfer transfer = {
        byte_source_of(&fd).read, &fd,
        progress_start("copying", copy->from, is_file ? status.st_size : -1)};
    return put(copy->box, route, transfer, err);
}

/* Fills the buffer, as a byte_source must. */
static bool read_body(void *client, void *buffer, size_t size, size_t *got, struct error *err)
{
    size_t more = 1;
    for (*got = 0; *got < size && more > 0; *got += more) {
        if (!http_client_read(client, (char *)buffer + *got, size - *got, &more, err)) {
            return error_wrap(err, "the copy was cut off");
        }
    }
    return true;
}

static bool save_folder(struct byte_source source, const char *target, bool follows,
                        struct error *err)
{
    AUTO_CLOSE int fd =
        mkdir(target, ACCESSPERMS) == 0 || errno == EEXIST
            ? open(target, O_PATH | O_DIRECTORY | O_CLOEXEC | (follows ? 0 : O_NOFOLLOW))
            : -1;
    return fd >= 0 ? unpack_into(fd, source, err)
                   : error_from_errno(err, "make the folder %s", target);
}

static bool save_file(struct byte_source source, const char *target, mode_t mode, struct error *err)
{
    g_autofree char *folder = g_path_get_dirname(target);
    g_autofree char *name = g_path_get_basename(target);
    AUTO_CLOSE int folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder_fd < 0) {
        return error_from_errno(err, "open %s", folder);
    }
    CLEANUP(landing_drop) struct landing *landing = landing_start(folder_fd, name, mode, err);
    return landing && unpack_pour(source, landing->fd, err) && landing_finish(landing, err);
}

/*
 * A link is neither written through, since an earlier copy may have left it, nor replaced. Those
 * that stand for a descriptor, such as /dev/stdout, are the system's own.
 */
static bool save_as_named(struct byte_source source, const char *target, mode_t mode,
                          struct error *err)
{
    struct stat status;
    bool follows = g_str_has_prefix(target, "/dev/fd/") || g_str_has_prefix(target, "/dev/std") ||
                   g_str_has_prefix(target, "/proc/");
    if ((follows ? stat : lstat)(target, &status) == 0 &&
        (S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode))) {
        AUTO_CLOSE int fd = open(target, O_WRONLY | O_NOCTTY | O_CLOEXEC);
        return fd >= 0 ? unpack_pour(source, fd, err) : error_from_errno(err, "open %s", target);
    }
    if (lstat(target, &status) == 0 && !S_ISREG(status.st_mode)) {
        return error_set(err, ERROR_INVALID, "%s is a link or a special file; name another path",
                         target);
    }
    return save_file(source, target, mode, err);
}

static bool save(const struct copy *copy, struct finding found, struct byte_source source,
                 const char *target, struct error *err)
{
    bool is_named = g_str_equal(target, copy->to);
    if (g_str_equal(copy->to, STREAM)) {
        return unpack_pour(source, STDOUT_FILENO, err) || terminal_end_if_unread(err);
    }
    return found.is_folder
               ? save_folder(source, target, is_named, err)
               : (is_named ? save_as_named : save_file)(source, target, found.mode, err);
}

static bool copy_out(const struct copy *copy, struct error *err)
{
    bool is_stream = g_str_equal(copy->to, STREAM);
    struct finding found;
    if (!find(copy->box, copy->from, &found, err)) {
        return false;
    }
    if (is_stream && found.is_folder && isatty(STDOUT_FILENO)) {
        return error_set(err, ERROR_INVALID,
                         "a folder comes as a tar archive; pipe or redirect it");
    }
    bool to_folder = !is_stream && g_file_test(copy->to, G_FILE_TEST_IS_DIR);
    g_autofree char *target = choose_target(copy, found.is_folder, to_folder, err);
    g_autoptr(GString) route =
        box_file_route(copy->box, found.is_folder ? "archive" : "files", copy->from);
    struct http_call call = {"GET", route->str, .silence_ms = SANDBOX_SILENCE_MS};
    struct transfer transfer = {read_body, target ? box_start(copy->box, call, err) : NULL,
                                progress_start("copying", copy->from, found.size)};
    bool is_saved = transfer.context &&
                    save(copy, found, (struct byte_source){read_counted, &transfer}, target, err);
    progress_clear(&transfer.progress);
    return is_saved;
}

/* The path of "ID:PATH", or NULL for a local one. As with scp, "./a:b" is local. */
static const char *path_inside(const char *word)
{
    const char *mark = strpbrk(word, ":/");
    return mark && *mark == ':' && mark > word ? (mark[1] ? mark + 1 : ".") : NULL;
}

static bool copy_one(const char *from, const char *to, const char *user, bool needs_folder,
                     struct error *err)
{
    const char *far = path_inside(to) ? to : from;
    g_autofree char *id = g_strndup(far, strcspn(far, ":"));
    CLEANUP(box_close) struct box box = {.user = user};
    struct copy copy = {&box, path_inside(from) ?: from, path_inside(to) ?: to, needs_folder};
    return (box_open(&box, id, err) && (far == to ? copy_in : copy_out)(&copy, err)) ||
           error_wrap(err, "copy %s", from);
}

int verb_sandbox_cp(const struct noun *noun, int argc, char **argv)
{
    (void)noun;
    g_autofree char *user = NULL;
    const struct syntax syntax = {
        "SOURCE... DESTINATION",
        "Copies files and folders into a sandbox or out of it. One side is ID:PATH. A folder\n"
        "that exists gets the source under its own name, or the contents of SOURCE/. alone.\n"
        "- is standard input or output: a file's bytes, or a tar archive for a folder.",
        (const GOptionEntry[]){OPTION_FILES_USER(&user), {0}}, .min_operands = 2,
        .max_operands = OPERANDS_ANY};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    const char *to = argv[argc - 1];
    for (int i = 1; i < argc - 1; i++) {
        if (!path_inside(argv[i]) == !path_inside(to)) {
            cli_note("exactly one side must be ID:PATH; write a local name with a colon as ./NAME");
            return EXIT_USAGE;
        }
    }
    int status = EXIT_SUCCESS;
    for (int i = 1; i < argc - 1; i++) {
        struct error err;
        if (!copy_one(argv[i], to, user, argc > 3, &err)) {
            status = cli_fail(&err);
        }
    }
    return status;
}
