/* Each object is a file at its key. It is written as a draft, synced, and renamed into place. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/fd.h"
#include "lib/base/id.h"
#include "lib/base/units.h"
#include "lib/blob/backend.h"

/* Drafts have names, since overlayfs and NFS may lack O_TMPFILE. */
#define DRAFT_PREFIX ".draft-"
#define PLACE_ATTEMPTS 100

struct directory {
    struct blob_store base;
    int fd;
};

struct file_reader {
    struct blob_reader base;
    int fd;
};

struct file_writer {
    struct blob_writer base;
    int fd;
    char *draft; /* NULL once it is in place */
};

static int root_of(const struct blob_store *store)
{
    return ((const struct directory *)store)->fd;
}

/* Gives a failed system call the kind that blob.h promises. */
static bool classify(struct error *err)
{
    if (err->errnum == ENOSPC || err->errnum == EDQUOT) {
        err->kind = ERROR_UNAVAILABLE;
    } else if (err->errnum == ENAMETOOLONG) {
        err->kind = ERROR_INVALID;
    }
    return false;
}

static bool fail(struct error *err, const char *action)
{
    error_record_errno(err, "%s", action);
    return classify(err);
}

static bool means_missing(int errnum)
{
    return errnum == ENOENT || errnum == ENOTDIR || errnum == EISDIR;
}

/* Cuts the last step off `path`, unless it has only one. */
static bool go_up(char *path)
{
    char *slash = strrchr(path, '/');
    if (slash) {
        *slash = '\0';
    }
    return slash != NULL;
}

static int open_object(struct blob_store *store, const char *key, int64_t *size, struct error *err)
{
    AUTO_CLOSE int fd = openat(root_of(store), key, O_RDONLY | O_CLOEXEC);
    struct stat status = {0};
    if (fd < 0 ? !means_missing(errno) : fstat(fd, &status) < 0) {
        fail(err, "open");
        return -1;
    }
    if (!S_ISREG(status.st_mode)) {
        error_record(err, ERROR_NOT_FOUND, "no such object");
        return -1;
    }
    *size = status.st_size;
    return fd_steal(&fd);
}

static bool directory_stat(struct blob_store *store, const char *key, int64_t *size,
                           struct error *err)
{
    AUTO_CLOSE int fd = open_object(store, key, size, err);
    return fd >= 0;
}

static bool directory_delete(struct blob_store *store, const char *key, struct error *err)
{
    if (unlinkat(root_of(store), key, 0) < 0 && !means_missing(errno)) {
        return fail(err, "unlink");
    }
    /* Folders that it leaves empty go too, or each job would leave some behind. */
    g_autofree char *folder = g_strdup(key);
    while (go_up(folder) && unlinkat(root_of(store), folder, AT_REMOVEDIR) == 0) {
    }
    return true;
}

static void listing_close(DIR **listing)
{
    if (*listing) {
        closedir(*listing);
    }
}

/* Like a system call, leaves the cause of a failure in errno. */
static DIR *listing_open(struct blob_store *store, const char *folder)
{
    AUTO_CLOSE int fd = openat(root_of(store), folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (listing) {
        fd_steal(&fd);
    }
    return listing;
}

/* NULL at the end, where errno is 0, or on a failure. */
static const char *listing_next(DIR *listing)
{
    const struct dirent *entry;
    do {
        errno = 0;
        entry = readdir(listing);
    } while (entry && (g_str_equal(entry->d_name, ".") || g_str_equal(entry->d_name, "..")));
    return entry ? entry->d_name : NULL;
}

static int64_t modified_ms(const struct stat *status)
{
    return status->st_mtim.tv_sec * SECOND_MS + status->st_mtim.tv_nsec / 1000000;
}

static bool directory_list(struct blob_store *store, const char *folder, blob_visit *visit,
                           void *context, struct error *err)
{
    CLEANUP(listing_close) DIR *listing = listing_open(store, folder);
    if (!listing) {
        return means_missing(errno) || fail(err, "open");
    }
    for (const char *name; (name = listing_next(listing));) {
        g_autofree char *key = g_strconcat(folder, "/", name, NULL);
        struct stat status = {0};
        if (fstatat(dirfd(listing), name, &status, AT_SYMLINK_NOFOLLOW) < 0 && errno != ENOENT) {
            return fail(err, key);
        }
        struct blob_entry entry = {key, modified_ms(&status)};
        if ((S_ISDIR(status.st_mode) && !directory_list(store, key, visit, context, err)) ||
            (S_ISREG(status.st_mode) && !visit(context, &entry, err))) {
            return false;
        }
    }
    return errno == 0 || fail(err, "read");
}

/* A writer locks its draft just after making it, and the lock ends with its process. */
static bool is_abandoned(int root, const char *draft, int64_t before_ms)
{
    AUTO_CLOSE int fd = openat(root, draft, O_RDONLY | O_CLOEXEC);
    struct stat status;
    return fd >= 0 && fstat(fd, &status) == 0 && modified_ms(&status) < before_ms &&
           flock(fd, LOCK_SH | LOCK_NB) == 0;
}

static bool directory_discard_drafts(struct blob_store *store, const struct blob_drafts *drafts,
                                     struct error *err)
{
    CLEANUP(listing_close) DIR *listing = listing_open(store, ".");
    if (!listing) {
        return fail(err, "list its directory");
    }
    for (const char *name; (name = listing_next(listing));) {
        if (g_str_has_prefix(name, DRAFT_PREFIX) &&
            is_abandoned(root_of(store), name, drafts->before_ms)) {
            unlinkat(root_of(store), name, 0);
        }
    }
    return errno == 0 || fail(err, "list its directory");
}

static bool directory_prepare(struct blob_store *store, struct error *err)
{
    if (faccessat(root_of(store), ".", W_OK, AT_EACCESS) < 0) {
        return fail(err, "write to its directory");
    }
    struct blob_drafts drafts = {.before_ms = clock_wall_ms() - MINUTE_MS};
    return directory_discard_drafts(store, &drafts, err);
}

static void directory_free(struct blob_store *store)
{
    fd_close(&((struct directory *)store)->fd);
    g_free(store);
}

static bool reader_open(struct blob_reader *base, struct error *err)
{
    struct file_reader *reader = (struct file_reader *)base;
    reader->fd = open_object(base->store, base->key, &base->size, err);
    return reader->fd >= 0;
}

static bool reader_read(struct blob_reader *base, void *buffer, size_t size, size_t *got,
                        struct error *err)
{
    int fd = ((struct file_reader *)base)->fd;
    ssize_t count = TEMP_FAILURE_RETRY(pread(fd, buffer, size, base->position));
    if (count < 0) {
        return fail(err, "read");
    }
    *got = (size_t)count;
    return count > 0 || error_set(err, ERROR_SYSTEM, "its file was cut short");
}

static void reader_clear(struct blob_reader *base)
{
    fd_close(&((struct file_reader *)base)->fd);
}

static bool writer_open(struct blob_writer *base, struct error *err)
{
    struct file_writer *writer = (struct file_writer *)base;
    writer->draft = g_strconcat(DRAFT_PREFIX, id_new().text, NULL);
    writer->fd =
        openat(root_of(base->store), writer->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return (writer->fd >= 0 && flock(writer->fd, LOCK_EX) == 0) || fail(err, "create");
}

static bool writer_write(struct blob_writer *base, const void *data, size_t size, struct error *err)
{
    return fd_write_all(((struct file_writer *)base)->fd, data, size, err) || classify(err);
}

/* Like a system call, this and the next leave the cause of a failure in errno. */
static bool make_folders(int root, const char *key)
{
    for (const char *slash = key; (slash = strchr(slash + 1, '/'));) {
        g_autofree char *folder = g_strndup(key, (size_t)(slash - key));
        if (mkdirat(root, folder, 0755) < 0 && errno != EEXIST) {
            return false;
        }
    }
    return true;
}

static bool place(int root, const char *draft, const char *key)
{
    /* A delete can remove an empty folder between its making and its use. */
    for (int attempt = 0; attempt < PLACE_ATTEMPTS; attempt++) {
        if (make_folders(root, key) && renameat(root, draft, root, key) == 0) {
            return true;
        }
        if (errno != ENOENT) {
            break;
        }
    }
    return false;
}

/* All of them, since one that was already there may be another writer's, and not yet synced. */
static bool sync_folders(int root, const char *key, struct error *err)
{
    for (g_autofree char *folder = g_strdup(key); go_up(folder);) {
        AUTO_CLOSE int fd = openat(root, folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0 ? errno != ENOENT : fsync(fd) < 0) {
            return fail(err, "sync its folder");
        }
    }
    return fsync(root) == 0 || fail(err, "sync the store's directory");
}

static bool writer_commit(struct blob_writer *base, struct error *err)
{
    struct file_writer *writer = (struct file_writer *)base;
    int root = root_of(base->store);
    if (fdatasync(writer->fd) < 0) {
        return fail(err, "sync");
    }
    if (!place(root, writer->draft, base->key)) {
        return fail(err, "put in place");
    }
    g_clear_pointer(&writer->draft, g_free);
    return sync_folders(root, base->key, err);
}

static void writer_clear(struct blob_writer *base)
{
    struct file_writer *writer = (struct file_writer *)base;
    if (writer->draft) {
        unlinkat(root_of(base->store), writer->draft, 0);
        g_free(writer->draft);
    }
    fd_close(&writer->fd);
}

static const struct blob_backend backend = {
    .prepare = directory_prepare,
    .stat = directory_stat,
    .remove = directory_delete,
    .list = directory_list,
    .discard_drafts = directory_discard_drafts,
    .free = directory_free,
    .reader_bytes = sizeof(struct file_reader),
    .reader_open = reader_open,
    .read = reader_read,
    .reader_clear = reader_clear,
    .writer_bytes = sizeof(struct file_writer),
    .writer_open = writer_open,
    .write = writer_write,
    .commit = writer_commit,
    .writer_clear = writer_clear,
};

struct blob_store *blob_store_new_directory(const char *path, struct error *err)
{
    int fd =
        g_mkdir_with_parents(path, 0700) < 0 ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        error_record_errno(err, "open the object store at %s", path);
        return NULL;
    }
    struct directory *directory = g_new(struct directory, 1);
    *directory = (struct directory){.base.backend = &backend, .fd = fd};
    return &directory->base;
}
