#include "config/kept_file.h"

#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/base/cleanup.h"
#include "lib/base/fd.h"
#include "lib/base/units.h"

#define KEPT_MAX_BYTES (64 * KIB)

struct kept_file {
    char *path;
    pid_t reader; /* 0 while this process reads for itself */
    int socket;
};

/* Both ends are one image of one program, so this needs no version. */
struct answer {
    struct error err; /* its kind is 0 if there is a text */
    char text[KEPT_MAX_BYTES + 1];
};

char *file_read_text(const char *path, size_t limit, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    g_autofree char *text = g_malloc(limit + 1);
    size_t size = 0;
    if (fd < 0) {
        error_record_errno(err, "open %s", path);
    } else if (!fd_read_full(fd, text, limit + 1, &size, err)) {
        error_record_context(err, "%s", path);
    } else if (size > limit) {
        error_record(err, ERROR_TOO_LARGE, "%s is larger than %s", path,
                     units_format_size((int64_t)limit).text);
    } else {
        return g_strndup(text, size);
    }
    return NULL;
}

struct kept_file *kept_file_new(const char *path)
{
    struct kept_file file = {g_strdup(path), .socket = -1};
    return g_memdup2(&file, sizeof file);
}

void kept_file_free(struct kept_file *file)
{
    if (!file) {
        return;
    }
    fd_close(&file->socket);
    if (file->reader > 0) {
        waitpid(file->reader, NULL, 0);
    }
    g_free(file->path);
    g_free(file);
}

/* Ends when the parent's end of the socket closes, and no sooner: a draining worker needs it. */
_Noreturn static void answer_requests(const char *path, int socket)
{
    signal(SIGTERM, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    dup2(socket, STDIN_FILENO);
    /* Or the launcher would not see its worker go. */
    closefrom(STDERR_FILENO + 1);
    while (recv(STDIN_FILENO, &(char){0}, 1, 0) > 0) {
        g_autofree struct answer *answer = g_new0(struct answer, 1);
        g_autofree char *text = file_read_text(path, KEPT_MAX_BYTES, &answer->err);
        g_strlcpy(answer->text, text ?: "", sizeof answer->text);
        send(STDIN_FILENO, answer, sizeof *answer, MSG_NOSIGNAL);
    }
    _exit(EXIT_SUCCESS);
}

bool kept_file_keep_access(struct kept_file *file, struct error *err)
{
    if (!file) {
        return true;
    }
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        return error_from_errno(err, "start the reader of %s", file->path);
    }
    AUTO_CLOSE int theirs = ends[1];
    file->socket = ends[0];
    file->reader = fork();
    if (file->reader == 0) {
        answer_requests(file->path, theirs);
    }
    return file->reader > 0 || error_from_errno(err, "start the reader of %s", file->path);
}

char *kept_file_read(struct kept_file *file, struct error *err)
{
    if (file->reader <= 0) {
        return file_read_text(file->path, KEPT_MAX_BYTES, err);
    }
    g_autofree struct answer *answer = g_new0(struct answer, 1);
    if (TEMP_FAILURE_RETRY(send(file->socket, "?", 1, MSG_NOSIGNAL)) < 0 ||
        TEMP_FAILURE_RETRY(recv(file->socket, answer, sizeof *answer, 0)) <= 0) {
        error_record(err, ERROR_SYSTEM, "the process that reads %s has died", file->path);
        return NULL;
    }
    if (answer->err.kind) {
        *err = answer->err;
        return NULL;
    }
    return g_strdup(answer->text);
}
