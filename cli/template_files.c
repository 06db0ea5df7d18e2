#include "cli/template_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "lib/base/cleanup.h"
#include "lib/base/fd.h"
#include "lib/tar/stream.h"

struct gathering {
    struct copied_files *files;
    const char *top; /* the real path of the build's folder, and a slash */
    const struct dockerignore *ignore;
    struct tar_writer *writer;
    struct hasher *hasher;
    size_t members;
};

static bool write_archive(void *context, const void *data, size_t size, struct error *err)
{
    struct gathering *gathering = context;
    hasher_add(gathering->hasher, data, size);
    return fd_write_all(gathering->files->fd, data, size, err);
}

static bool is_hidden(const struct gathering *gathering, const char *path)
{
    return strlen(path) > strlen(gathering->top) &&
           dockerignore_hides(gathering->ignore, path + strlen(gathering->top));
}

static bool add_member(struct gathering *gathering, const char *path, const char *name,
                       const struct stat *status, struct error *err)
{
    CLEANUP(tar_member_drop) struct archive_entry *member = archive_entry_new();
    archive_entry_copy_pathname(member, name);
    archive_entry_set_mode(member, status->st_mode);
    archive_entry_set_size(member, S_ISREG(status->st_mode) ? status->st_size : 0);
    AUTO_CLOSE int fd = -1;
    if (S_ISLNK(status->st_mode)) {
        g_autofree char *target = g_file_read_link(path, NULL);
        archive_entry_copy_symlink(member, target);
    } else if (S_ISREG(status->st_mode) && (fd = open(path, O_RDONLY | O_CLOEXEC)) < 0) {
        return error_from_errno(err, "open %s", path);
    } else if (fd < 0 && !S_ISDIR(status->st_mode)) {
        cli_note("left out %s, which is not a file, a folder or a link", path);
        return true;
    }
    gathering->members++;
    return tar_writer_add(gathering->writer, member, byte_source_of(&fd), err) ||
           error_wrap(err, "%s", path);
}

static bool add_tree(struct gathering *gathering, const char *path, const char *name,
                     struct error *err);

static int is_no_dot(const struct dirent *member)
{
    return !g_str_equal(member->d_name, ".") && !g_str_equal(member->d_name, "..");
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by PATH_MAX */
static bool add_members(struct gathering *gathering, const char *path, const char *name,
                        struct error *err)
{
    g_autofree struct dirent **members = NULL;
    int count = scandir(path, &members, is_no_dot, alphasort);
    bool added = count >= 0 || error_from_errno(err, "list %s", path);
    for (int i = 0; i < count; i++) {
        g_autofree struct dirent *member = members[i];
        g_autofree char *its_path = g_build_filename(path, member->d_name, NULL);
        g_autofree char *its_name = g_build_filename(name, member->d_name, NULL);
        added = added && add_tree(gathering, its_path, its_name, err);
    }
    return added;
}

/* NOLINTNEXTLINE(misc-no-recursion): see add_members() */
static bool add_tree(struct gathering *gathering, const char *path, const char *name,
                     struct error *err)
{
    bool hidden = is_hidden(gathering, path);
    struct stat status;
    if (hidden && !dockerignore_has_exceptions(gathering->ignore)) {
        return true;
    }
    if (lstat(path, &status) < 0) {
        return error_from_errno(err, "%s", path);
    }
    return (hidden || add_member(gathering, path, name, &status, err)) &&
           (!S_ISDIR(status.st_mode) || add_members(gathering, path, name, err));
}

/* A match that is a link is followed, as the links above it are. */
static bool add_match(struct gathering *gathering, const char *match, struct error *err)
{
    AUTO_FREE char *real = realpath(match, NULL);
    if (!real) {
        return error_from_errno(err, "%s", match);
    }
    g_autofree char *as_folder = g_build_filename(real, "/", NULL);
    if (!g_str_has_prefix(as_folder, gathering->top)) {
        return error_set(err, ERROR_INVALID, "%s leads out of the build's folder", match);
    }
    g_autofree char *name = g_path_get_basename(match);
    bool is_folder = g_file_test(real, G_FILE_TEST_IS_DIR);
    size_t members = gathering->members;
    if (is_folder ? !add_members(gathering, real, "", err)
                  : !is_hidden(gathering, match) && !add_tree(gathering, real, name, err)) {
        return false;
    }
    if (gathering->members > members || (is_folder && !is_hidden(gathering, real))) {
        struct copied_files *files = gathering->files;
        g_free(files->lone_file);
        files->lone_file = files->matches++ == 0 && !is_folder ? g_steal_pointer(&name) : NULL;
    }
    return true;
}

static bool add_pattern(struct gathering *gathering, const char *pattern, struct error *err)
{
    g_autofree char *clean = tar_clean_name(pattern, err);
    if (!clean) {
        return error_set(err, ERROR_INVALID, "%s has a \"..\", and must stay in the build's folder",
                         pattern);
    }
    g_autoptr(GString) whole = g_string_new("");
    for (const char *c = gathering->top; *c; c++) {
        g_string_append_printf(whole, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
    }
    CLEANUP(globfree) glob_t found = {0};
    glob(g_string_append(whole, clean)->str, GLOB_PERIOD, NULL, &found);
    size_t matches = gathering->files->matches;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *match = found.gl_pathv[i];
        if (!g_regex_match_simple("/\\.\\.?(/|$)", match, G_REGEX_RAW, 0) &&
            !add_match(gathering, match, err)) {
            return false;
        }
    }
    return gathering->files->matches > matches || strpbrk(clean, "*?[") ||
           error_set(err, ERROR_NOT_FOUND, "%s is %s", pattern,
                     found.gl_pathc > 0 ? "left out by .dockerignore"
                                        : "not in the build's folder");
}

bool copied_files_gather(struct copied_files *files, const char *folder,
                         const struct dockerignore *ignore, char *const *patterns,
                         struct error *err)
{
    AUTO_FREE char *real = realpath(folder, NULL);
    if (!real) {
        return error_from_errno(err, "%s", folder);
    }
    g_autofree char *top = g_build_filename(real, "/", NULL);
    CLEANUP(hasher_drop) struct hasher *hasher = hasher_new();
    struct gathering gathering = {files, top, ignore, .hasher = hasher};
    CLEANUP(tar_writer_drop)
    struct tar_writer *writer = gathering.writer =
        tar_writer_new((struct byte_sink){write_archive, &gathering}, true);
    for (char *const *pattern = patterns; *pattern; pattern++) {
        if (!add_pattern(&gathering, *pattern, err)) {
            return false;
        }
    }
    if (files->matches == 0) {
        return error_set(err, ERROR_NOT_FOUND, "nothing in the build's folder matches %s",
                         patterns[0]);
    }
    bool is_written = tar_writer_finish(writer, err);
    files->digest = digest_to_hex(hasher_finish(hasher));
    return is_written;
}
