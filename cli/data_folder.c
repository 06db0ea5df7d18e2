#include "cli/data_folder.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/base/cleanup.h"
#include "lib/base/fd.h"
#include "lib/base/id.h"
#include "schemas/key.h"

static int open_subfolder(int parent_fd, const char *name, struct account owner, struct error *err)
{
    mkdirat(parent_fd, name, 0700);
    AUTO_CLOSE int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fchown(fd, owner.uid, owner.gid) != 0) {
        error_record_errno(err, "open the folder %s", name);
        return -1;
    }
    return fd_steal(&fd);
}

bool data_folder_open(struct data_folder *folder, const char *path, struct error *err)
{
    char *whole = g_canonicalize_filename(path, NULL);
    *folder = (struct data_folder){whole, g_build_filename(whole, "worker", NULL), -1, -1, -1};
    g_autofree char *private = g_build_filename(whole, "private", NULL);
    if (g_mkdir_with_parents(whole, 0755) != 0) {
        return error_from_errno(err, "make %s", whole);
    }
    folder->private_fd = open_subfolder(AT_FDCWD, private, (struct account){0}, err);
    if (folder->private_fd < 0) {
        return false;
    }
    return flock(folder->private_fd, LOCK_EX | LOCK_NB) == 0 ||
           error_set(err, ERROR_CONFLICT, "another mayfly serve is using %s", whole);
}

void data_folder_close(struct data_folder *folder)
{
    fd_close(&folder->private_fd);
    fd_close(&folder->redis_fd);
    fd_close(&folder->client_env_fd);
    g_free(folder->path);
    g_free(folder->worker_path);
}

/* -1, which changes no owner, unless sudo has set the variable. */
static unsigned sudo_id(const char *variable)
{
    guint64 id = (unsigned)-1;
    g_ascii_string_to_unsigned(g_getenv(variable) ?: "", 10, 0, UINT32_MAX, &id, NULL);
    return (unsigned)id;
}

static bool make_client_env(struct data_folder *folder, struct error *err)
{
    g_autofree char *path = g_build_filename(folder->path, "client.env", NULL);
    folder->client_env_fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    return (folder->client_env_fd >= 0 && fchmod(folder->client_env_fd, 0600) == 0 &&
            fchown(folder->client_env_fd, sudo_id("SUDO_UID"), sudo_id("SUDO_GID")) == 0) ||
           error_from_errno(err, "make %s", path);
}

/* Those of another worker.user, or of a backup. chown does a folder last, so it can be cut short.
 */
static bool adopt_files(const struct data_folder *folder, const char *name, struct account account,
                        struct error *err)
{
    g_autofree char *path = g_build_filename(folder->path, "private", name, NULL);
    struct stat status;
    if (stat(path, &status) != 0 || status.st_uid == account.uid) {
        return true;
    }
    g_autofree char *owner = g_strdup_printf("+%u:+%u", account.uid, account.gid);
    int outcome = -1;
    g_spawn_sync(NULL, (char *[]){"/bin/chown", "-R", owner, path, NULL}, NULL, 0, NULL, NULL, NULL,
                 NULL, &outcome, NULL);
    return outcome == 0 || error_set(err, ERROR_SYSTEM, "cannot give %s to worker.user", path);
}

struct blob_store *data_folder_hand_over(struct data_folder *folder, struct account account,
                                         struct error *err)
{
    if (!adopt_files(folder, "redis", account, err) ||
        !adopt_files(folder, "objects", account, err)) {
        return NULL;
    }
    folder->redis_fd = open_subfolder(folder->private_fd, "redis", account, err);
    AUTO_CLOSE int objects_fd = open_subfolder(folder->private_fd, "objects", account, err);
    if (folder->redis_fd < 0 || objects_fd < 0 || !make_client_env(folder, err)) {
        return NULL;
    }
    g_autofree char *path = g_build_filename(folder->path, "private", "objects", NULL);
    return blob_store_new_directory(path, err);
}

char *data_folder_key(const struct data_folder *folder, const char *name, struct error *err)
{
    g_autofree char *path = g_build_filename(folder->path, "private", name, NULL);
    g_autoptr(GError) cause = NULL;
    char *key = NULL;
    if ((g_file_test(path, G_FILE_TEST_EXISTS) ||
         g_file_set_contents_full(path, id_new_secret().text, -1,
                                  G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
                                  0600, &cause)) &&
        g_file_get_contents(path, &key, NULL, &cause)) {
        if (strlen(g_strstrip(key)) >= ID_LENGTH) {
            return key;
        }
        g_free(key);
    }
    error_record(err, ERROR_SYSTEM, "%s: %s", path, cause ? cause->message : "too short for a key");
    return NULL;
}

bool data_folder_write_client_env(const struct data_folder *folder, const char *url,
                                  const char *key, struct error *err)
{
    g_autofree char *e2b_key = key_to_e2b(key);
    g_autofree char *text = g_strdup_printf("MAYFLY_URL=%s\nMAYFLY_API_KEY=%s\n"
                                            "E2B_API_URL=%s\nE2B_SANDBOX_URL=%s\nE2B_API_KEY=%s\n",
                                            url, key, url, url, e2b_key);
    if (ftruncate(folder->client_env_fd, (off_t)strlen(text)) != 0) {
        return error_from_errno(err, "write client.env");
    }
    return fd_write_all(folder->client_env_fd, text, strlen(text), err) ||
           error_wrap(err, "write client.env");
}
