#include "worker/runtimes/launcher.h"

#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "lib/base/cleanup.h"
#include "lib/wire/packet.h"

struct launcher {
    pid_t pid;
    int socket;
    int layers_fd;
    GArray *found_layers;
    struct launcher_greeting greeting;
    keeper_opener *open_keeper; /* of a stand-in */
    void *context;
};

/* It gets no environment, which may hold credentials, and no terminal, whose Ctrl-C is for us. */
static bool spawn(struct launcher *launcher, char *const *argv, int socket, struct error *err)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, socket, INHERITED_SOCKET_FD);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    char *const no_env[] = {NULL};
    int result = posix_spawn(&launcher->pid, argv[0], &files, &attributes, argv, no_env);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    errno = result;
    return result == 0 || error_from_errno(err, "run %s", argv[0]);
}

static bool connect_to_new(struct launcher *launcher, const char *program_dir, const char *data_dir,
                           const struct launcher_settings *settings, struct error *err)
{
    g_autofree char *program = g_build_filename(program_dir, "mayfly-launcher", NULL);
    char *const argv[] = {program, (char *)data_dir, (char *)program_dir, NULL};
    AUTO_CLOSE int theirs = -1;
    return packet_pair(&launcher->socket, &theirs, err) &&
           packet_send(launcher->socket, settings, sizeof *settings, -1, err) &&
           spawn(launcher, argv, theirs, err);
}

static bool await_greeting(struct launcher *launcher, struct error *err)
{
    struct launcher_greeting *greeting = &launcher->greeting;
    bool heard = packet_receive(launcher->socket, greeting, sizeof *greeting, NULL, err);
    if (!heard && err->kind != ERROR_INVALID) {
        return error_wrap(err, "mayfly-launcher died as it started");
    }
    if (!heard || greeting->version != LAUNCHER_VERSION) {
        return error_set(err, ERROR_SYSTEM, "mayfly-launcher is of another version: install again");
    }
    if (greeting->cgroup_version == 0) {
        *err = greeting->failure;
        return false;
    }
    return true;
}

static int by_age(const void *a, const void *b)
{
    const struct found_layer *one = a, *other = b;
    return (one->made_ns > other->made_ns) - (one->made_ns < other->made_ns);
}

/* Only root can look into the folders. */
static void find_layers(GArray *found, const char *path)
{
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *link = g_build_filename(path, name, LAYER_SIZE_LINK, NULL);
        g_autofree char *size = g_file_read_link(link, NULL);
        struct stat status = {0};
        lstat(link, &status);
        struct found_layer layer = {.bytes = g_ascii_strtoll(size ?: "0", NULL, 10),
                                    .made_ns = status.st_mtim.tv_sec * 1000000000 +
                                               status.st_mtim.tv_nsec};
        g_strlcpy(layer.digest, name, sizeof layer.digest);
        g_array_append_vals(found, &layer, layer_digest_is_valid(name));
    }
    g_array_sort(found, by_age);
}

static bool open_layers(struct launcher *launcher, const char *data_dir, struct error *err)
{
    g_autofree char *path =
        g_build_filename(data_dir, LAUNCHER_STATE_DIR, LAUNCHER_LAYERS_DIR, NULL);
    find_layers(launcher->found_layers, path);
    launcher->layers_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return launcher->layers_fd >= 0 || error_from_errno(err, "open %s", path);
}

static struct launcher *launcher_new(void)
{
    signal(SIGPIPE, SIG_IGN);
    struct launcher *launcher = g_new(struct launcher, 1);
    *launcher =
        (struct launcher){.socket = -1,
                          .layers_fd = -1,
                          .found_layers = g_array_new(false, false, sizeof(struct found_layer))};
    return launcher;
}

struct launcher *launcher_stand_in(keeper_opener *open_keeper, void *context)
{
    struct launcher *launcher = launcher_new();
    launcher->greeting.memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    launcher->open_keeper = open_keeper;
    launcher->context = context;
    return launcher;
}

static struct launcher *start(const char *program_dir, const char *data_dir,
                              const struct launcher_settings *settings, struct error *err)
{
    struct launcher *launcher = launcher_new();
    if (!connect_to_new(launcher, program_dir, data_dir, settings, err) ||
        !await_greeting(launcher, err) || !open_layers(launcher, data_dir, err)) {
        launcher_stop(launcher);
        return NULL;
    }
    return launcher;
}

struct launcher *launcher_start_from(const char *program_dir, const char *data_dir,
                                     struct error *err)
{
    return start(program_dir, data_dir, &(struct launcher_settings){0}, err);
}

struct launcher *launcher_start(const char *data_dir, const struct launcher_settings *settings,
                                struct error *err)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    if (!self) {
        error_record_errno(err, "find this program's folder");
        return NULL;
    }
    g_autofree char *program_dir = g_path_get_dirname(self);
    return start(program_dir, data_dir, settings, err);
}

void launcher_stop(struct launcher *launcher)
{
    if (!launcher) {
        return;
    }
    fd_close(&launcher->socket);
    fd_close(&launcher->layers_fd);
    if (launcher->pid > 0) {
        TEMP_FAILURE_RETRY(waitpid(launcher->pid, NULL, 0));
    }
    g_array_unref(launcher->found_layers);
    g_free(launcher);
}

struct host_capacity launcher_capacity(const struct launcher *launcher)
{
    return (struct host_capacity){launcher->greeting.cpu_millis, launcher->greeting.memory_bytes};
}

const char *launcher_cgroup_version(const struct launcher *launcher)
{
    static const char *const names[] = {"a hosted service", "cgroup v1", "cgroup v2"};
    return names[launcher->greeting.cgroup_version];
}

bool launcher_has_layer(const struct launcher *launcher, const char *digest)
{
    struct stat status;
    return layer_digest_is_valid(digest) && fstatat(launcher->layers_fd, digest, &status, 0) == 0;
}

const GArray *launcher_found_layers(const struct launcher *launcher)
{
    return launcher->found_layers;
}

int launcher_fd(const struct launcher *launcher)
{
    return launcher->socket;
}

int launcher_open_keeper(struct launcher *launcher, struct error *err)
{
    if (launcher->open_keeper) {
        return launcher->open_keeper(launcher->context, err);
    }
    AUTO_CLOSE int ours = -1;
    AUTO_CLOSE int theirs = -1;
    struct launcher_request request = {LAUNCHER_VERSION};
    if (!packet_pair(&ours, &theirs, err) ||
        !packet_send(launcher->socket, &request, sizeof request, theirs, err)) {
        error_record_context(err, "ask the launcher for a sandbox");
        return -1;
    }
    return fd_steal(&ours);
}
