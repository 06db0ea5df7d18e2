#include "sandbox/init/files/draft.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "lib/base/cleanup.h"
#include "lib/base/id.h"
#include "lib/base/units.h"

#define WRITE_BEHIND_BYTES (8 * MIB)
#define DIRTY_MAX_BYTES (16 * MIB)

void draft_name(struct draft *draft, int folder_fd, bool replaces)
{
    *draft = (struct draft){.fd = -1, .folder_fd = folder_fd};
    snprintf(draft->name, sizeof draft->name, "%s%s", replaces ? DRAFT_OF_OLD : DRAFT_OF_NEW,
             id_new().text);
}

bool draft_start(struct draft *draft, int folder_fd, bool replaces)
{
    draft_name(draft, folder_fd, replaces);
    draft->fd = openat(folder_fd, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, 0600);
    if (draft->fd < 0 && errno == EOPNOTSUPP) {
        draft->fd = openat(folder_fd, draft->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        draft->is_named = draft->fd >= 0;
    }
    return draft->fd >= 0;
}

bool draft_publish(struct draft *draft, const char *name)
{
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", draft->fd);
    draft->is_named = draft->is_named ||
                      linkat(AT_FDCWD, self, draft->folder_fd, draft->name, AT_SYMLINK_FOLLOW) == 0;
    return draft->is_named && renameat(draft->folder_fd, draft->name, draft->folder_fd, name) == 0;
}

void draft_clear(struct draft *draft)
{
    int saved = errno;
    if (draft->is_named) {
        unlinkat(draft->folder_fd, draft->name, 0);
    }
    fd_close(&draft->fd);
    *draft = DRAFT_NONE;
    errno = saved;
}

/*
 * Cgroup v1 does not slow a writer down, and kills one whose dirty pages fill its memory. This
 * advice starts their way to the disk, and as they are still dirty it leaves them in the cache.
 */
void draft_write_behind(struct backlog *backlog, int fd, int64_t size, bool is_whole)
{
    int64_t fresh = size - backlog->advised;
    if (is_whole || fresh >= WRITE_BEHIND_BYTES) {
        backlog->total += fresh;
        if (backlog->total > DIRTY_MAX_BYTES && fresh > 0) {
            posix_fadvise(fd, backlog->advised, fresh, POSIX_FADV_DONTNEED);
        }
        backlog->advised = is_whole ? 0 : size;
    }
}

bool draft_pour(int from, int to)
{
    struct stat status;
    if (fstat(from, &status) < 0 ||
        (fallocate(to, FALLOC_FL_KEEP_SIZE, 0, status.st_size) < 0 && errno == ENOSPC)) {
        return false;
    }
    struct backlog backlog = {0};
    off_t done = 0;
    for (ssize_t count; (count = sendfile(to, from, &done, WRITE_BEHIND_BYTES)) != 0;) {
        if (count < 0) {
            return false;
        }
        draft_write_behind(&backlog, to, done, false);
    }
    return ftruncate(to, done) == 0;
}
