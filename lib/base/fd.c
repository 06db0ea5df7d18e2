#include "lib/base/fd.h"

#include <errno.h>
#include <unistd.h>

bool fd_write_all(int fd, const void *data, size_t size, struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
        if (count < 0) {
            return error_from_errno(err, "write");
        }
        done += (size_t)count;
    }
    return true;
}

bool fd_read_full(int fd, void *data, size_t size, size_t *got, struct error *err)
{
    for (*got = 0; *got < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(read(fd, (char *)data + *got, size - *got));
        if (count < 0) {
            return error_from_errno(err, "read");
        }
        if (count == 0) {
            break;
        }
        *got += (size_t)count;
    }
    return true;
}
