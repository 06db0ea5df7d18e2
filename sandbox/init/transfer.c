#include "sandbox/init/transfer.h"

#include <errno.h>

#include "lib/base/array.h"

bool transfer_fail(struct error *err, const char *action, const char *path)
{
    static const int faults_of_files[] = {EACCES,       EEXIST, EFBIG,   EISDIR,    ELOOP, EMLINK,
                                          ENAMETOOLONG, ENOENT, ENOTDIR, ENOTEMPTY, EPERM, EXDEV};
    error_record_errno(err, "%s %.400s", action, path);
    for (size_t i = 0; i < ARRAY_LENGTH(faults_of_files); i++) {
        if (err->errnum == faults_of_files[i]) {
            err->kind = ERROR_INVALID;
        }
    }
    return false;
}
