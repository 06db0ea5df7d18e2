#include "sandbox/launcher/program.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "lib/base/cleanup.h"

int program_open_log(const struct program *program, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0) {
        error_record_errno(err, "make a pipe");
        return -1;
    }
    *program->log_fd = ends[0];
    return ends[1];
}

bool program_hand_over(const struct program *program, int log_end, struct error *err)
{
    rlim_t most = (rlim_t)program->file_bytes;
    bool done = dup2(log_end, STDOUT_FILENO) >= 0 && dup2(log_end, STDERR_FILENO) >= 0 &&
                (most == 0 || setrlimit(RLIMIT_FSIZE, &(struct rlimit){most, most}) == 0);
    for (size_t i = 0; done && i < program->fd_count; i++) {
        done = fcntl(program->fds[i], F_SETFD, 0) == 0;
    }
    return done || error_from_errno(err, "give %s its descriptors", program->argv[0]);
}

struct complaint complaint_of(const char *words, size_t size)
{
    struct complaint complaint = {""};
    size_t length = 0;
    for (size_t i = 0; i < size && words[i] && length < sizeof complaint.text - 1; i++) {
        bool is_visible = words[i] > ' ' && words[i] <= '~';
        if (is_visible || (length > 0 && complaint.text[length - 1] != ' ')) {
            complaint.text[length++] = (char)(is_visible ? words[i] : ' ');
        }
    }
    if (length > 0 && complaint.text[length - 1] == ' ') {
        complaint.text[length - 1] = '\0';
    }
    return complaint;
}

struct complaint program_complaint(int log_fd)
{
    char words[1024];
    ssize_t size = read(log_fd, words, sizeof words);
    return complaint_of(words, size > 0 ? (size_t)size : 0);
}
