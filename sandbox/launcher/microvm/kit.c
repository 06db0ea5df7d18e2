#include "sandbox/launcher/microvm/kit.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/cleanup.h"
#include "lib/wire/entry.h"
#include "sandbox/launcher/home.h"
#include "sandbox/launcher/microvm/disks.h"
#include "sandbox/launcher/microvm/qemu.h"

/* The parts of a cpio archive start at multiples of four. */
static bool pad(int archive)
{
    off_t size = lseek(archive, 0, SEEK_END);
    return size >= 0 && write(archive, "\0\0\0", (size_t)(-size & 3)) >= 0;
}

/* The kernel reads on into an archive that follows another, and needs no trailer. */
static bool add_program(int archive, const char *home_path, const char *name, struct error *err)
{
    struct stat status;
    AUTO_CLOSE int from = open(home_path + 1, O_RDONLY | O_CLOEXEC);
    if (from < 0 || fstat(from, &status) < 0 || !pad(archive) ||
        dprintf(archive, "070701%08X%08X%08X%08X%08X%08X%08X%032X%08X%08X%s%c", 0, S_IFREG | 0555,
                0, 0, 1, 0, (unsigned)status.st_size, 0, (unsigned)strlen(name) + 1, 0, name,
                '\0') < 0 ||
        !pad(archive)) {
        return error_from_errno(err, "add %s to the guest's initramfs", name);
    }
    return entry_copy_bytes(from, archive, status.st_size, err) &&
           (pad(archive) || error_from_errno(err, "write the guest's initramfs"));
}

static bool require(const char *program, const char *package, struct error *err)
{
    return access(program, X_OK) == 0 ||
           error_set(err, ERROR_NOT_FOUND, "the runtime microvm needs %s: install %s", program,
                     package);
}

bool kit_furnish(const struct launcher_settings *settings, int programs_fd, struct error *err)
{
    if (!require(QEMU_PROGRAM, "qemu-system-x86", err) ||
        !require(EROFS_PROGRAM, "erofs-utils", err) || !home_copy(programs_fd, KIT_PROGRAM, err)) {
        return false;
    }
    const char *folder = settings->guest_folder;
    AUTO_CLOSE int folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder_fd < 0 || !home_copy(folder_fd, KIT_KERNEL, err) ||
        !home_copy(folder_fd, KIT_INITRAMFS, err)) {
        return error_set(err, ERROR_NOT_FOUND,
                         "worker.microvm.guest: %.200s has no kernel and initramfs: run "
                         "`sudo mayfly make-guest %.200s`",
                         folder, folder);
    }
    AUTO_CLOSE int archive = open("." KIT_INITRAMFS, O_WRONLY | O_CLOEXEC);
    return add_program(archive, KIT_PROGRAM, "init", err) &&
           add_program(archive, HOME_INIT, &HOME_INIT[1], err);
}
