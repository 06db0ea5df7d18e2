#include "sandbox/init/pipes.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/base/cleanup.h"
#include "lib/wire/message.h"

#define PASSING_NAME "/dev/.pipe"

static bool open_nameless(int *reader, int *writer)
{
    int ends[2] = {-1, -1};
    bool is_open = pipe2(ends, O_CLOEXEC) == 0;
    *reader = ends[0];
    *writer = ends[1];
    return is_open;
}

/* Returns whether it has closed them. */
static bool close_if_untransferable(int *reader, int *writer)
{
    if (fchown(*reader, geteuid(), getegid()) == 0) {
        return false;
    }
    fd_close(reader);
    fd_close(writer);
    return true;
}

static bool open_as_user(int *reader, int *writer)
{
    bool is_open = seteuid(SANDBOX_USER_ID) == 0 && open_nameless(reader, writer);
    return seteuid(0) == 0 && is_open;
}

/* Not for input: opening a named pipe whose writer has gone would wait for another. */
static bool open_named(int *reader, int *writer)
{
    if (mkfifo(PASSING_NAME, 0600) == 0) {
        *reader = open(PASSING_NAME, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        *writer = open(PASSING_NAME, O_WRONLY | O_CLOEXEC);
    }
    return unlink(PASSING_NAME) == 0 && *reader >= 0 && *writer >= 0;
}

bool pipe_for_input(int *reader, int *writer, struct error *err)
{
    return (open_nameless(reader, writer) &&
            (!close_if_untransferable(reader, writer) || open_as_user(reader, writer))) ||
           error_from_errno(err, "make a pipe");
}

bool pipe_for_output(int *reader, int *writer, struct error *err)
{
    return (open_nameless(reader, writer) &&
            (!close_if_untransferable(reader, writer) || open_named(reader, writer))) ||
           error_from_errno(err, "make a pipe");
}
