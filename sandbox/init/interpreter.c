#include "sandbox/init/interpreter.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/base/cleanup.h"
#include "lib/base/embed.h"
#include "lib/base/fd.h"
#include "sandbox/preload/getenv.h"

#define PATIENCE_S 5
#define OWN_FD(number) "/proc/self/fd/" OWN_FD_TEXT(number)
#define OWN_FD_TEXT(number) #number

EMBED_BYTES(standby_script, "sandbox/preload/standby.py");
EMBED_BYTES(getenv_library, "getenv.so"); /* which build.mk tells the assembler how to find */

/* Each new descriptor is the lowest that is free. */
static bool inherit(int number, const char *start, const char *end)
{
    return memfd_create("mayfly", 0) == number &&
           fd_write_all(number, start, (size_t)(end - start), &(struct error){0}) &&
           lseek(number, 0, SEEK_SET) == 0;
}

static bool preload_library(void)
{
    AUTO_FREE char *libraries = NULL;
    const char *others = getenv("LD_PRELOAD") ?: "";
    return asprintf(&libraries, OWN_FD(INTERPRETER_LIBRARY_FD) " %s", others) > 0 &&
           setenv("LD_PRELOAD", libraries, true) == 0;
}

void interpreter_execute(const char *const *argv)
{
    size_t count = 1;
    while (argv[count]) {
        count++;
    }
    AUTO_FREE const char **words = calloc(count + 2, sizeof *words);
    if (!words || !inherit(INTERPRETER_SCRIPT_FD, standby_script, standby_script_end) ||
        !inherit(INTERPRETER_LIBRARY_FD, getenv_library, getenv_library_end) ||
        memfd_create("mayfly", 0) != INTERPRETER_NOTES_FD ||
        ftruncate(INTERPRETER_NOTES_FD, INTERPRETER_NOTES_BYTES) < 0 || !preload_library() ||
        fcntl(CHILD_CONTROL_FD, F_SETFD, 0) < 0) {
        return;
    }
    memcpy(words + 1, argv, count * sizeof *words);
    words[0] = argv[0];
    words[1] = OWN_FD(INTERPRETER_SCRIPT_FD);
    execvp(words[0], (char *const *)words);
}

/* The last line that is in the pipe, or "". */
static const char *last_line(int fd, char *text, size_t room)
{
    ssize_t size = read(fd, text, room - 1);
    while (size > 1 && text[size - 1] == '\n') {
        size--;
    }
    text[size > 0 ? size : 0] = '\0';
    const char *line = memrchr(text, '\n', size > 1 ? (size_t)size - 1 : 0);
    return line ? line + 1 : text;
}

bool interpreter_is_ready(const struct child *interpreter, struct error *err)
{
    char text[64 * 1024 + 1];
    struct error failure = {0};
    ssize_t size = recv(interpreter->control, &failure, sizeof failure, MSG_DONTWAIT);
    if (size == sizeof failure) {
        return error_set(err, ERROR_INVALID, "%.400s", failure.message);
    }
    const char *line = last_line(interpreter->errors, text, sizeof text);
    if (size != 1) {
        return error_set(err, ERROR_INVALID, "%.400s", *line ? line : "Python died");
    }
    line = *line ? line : last_line(interpreter->output, text, sizeof text);
    return !*line || error_set(err, ERROR_INVALID, "an import prints: %.400s", line);
}

static void put_list(struct buffer *out, const char *const *list)
{
    size_t count = 0;
    while (list && list[count]) {
        count++;
    }
    char text[24];
    snprintf(text, sizeof text, "%zu", count);
    buffer_put_string(out, text);
    for (size_t i = 0; i < count; i++) {
        buffer_put_string(out, list[i]);
    }
}

/* It starts the job as soon as it has answered, so a late answer must either count or fail. */
static bool await_consent(int fd)
{
    char answer;
    return recv(fd, &answer, 1, 0) == 1 ||
           (shutdown(fd, SHUT_RD) == 0 && recv(fd, &answer, 1, MSG_DONTWAIT) == 1);
}

/* The offer is its size, and three lists of texts, each after its count as another text. */
bool interpreter_takes(struct child *interpreter, const struct exec_message *message)
{
    CLEANUP(buffer_clear) struct buffer lists = {0};
    CLEANUP(buffer_clear) struct buffer offer = {0};
    put_list(&lists, message->argv);
    put_list(&lists, message->env);
    put_list(&lists, message->new_folders);
    buffer_put_u32(&offer, (uint32_t)buffer_size(&lists));
    buffer_put(&offer, buffer_bytes(&lists), buffer_size(&lists));

    AUTO_CLOSE int fd = fd_steal(&interpreter->control);
    struct timeval patience = {.tv_sec = PATIENCE_S};
    return setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0 &&
           setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0 &&
           send(fd, buffer_bytes(&offer), buffer_size(&offer), MSG_NOSIGNAL) ==
               (ssize_t)buffer_size(&offer) &&
           await_consent(fd);
}

/* The wait gives its memory back before the job needs it. */
void interpreter_dismiss(const struct child *interpreter)
{
    kill(-1, SIGKILL);
    waitpid(interpreter->pid, NULL, 0);
}
