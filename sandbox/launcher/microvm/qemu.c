#include "sandbox/launcher/microvm/qemu.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "lib/base/units.h"
#include "lib/wire/packet.h"
#include "sandbox/launcher/microvm/kit.h"

#define KVM_PATH "/dev/kvm"

#define DEVICES_CPU_MILLIS 250 /* for QEMU's own work, the ferries and the gateway */
#define OTHER_THREADS 160      /* than its processors: most are in its pool for disks */
#define CORES_MAX 255
#define WORDS_MAX 64
#define TSC_SAMPLE_MS 20

/* The kernel finds virtio through ACPI. With no PIT, it has no timers to check against it. */
#define MACHINE                                                                         \
    "-machine microvm,acpi=on,rtc=on,pit=off,pic=off,pcie=off,usb=off,mem-merge=off "   \
    "-nodefaults -no-user-config -display none -no-reboot -serial stdio "               \
    "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny " \
    "-chardev socket,id=line,fd=3 -device virtio-serial-device,max_ports=2 "            \
    "-device virtserialport,chardev=line,nr=1 -device virtio-blk-device,drive=layers "  \
    "-device virtio-blk-device,drive=scratch -device virtio-balloon-device,free-page-reporting=on"

#define KERNEL_OPTIONS "console=ttyS0 loglevel=1 panic=-1 reboot=t cryptomgr.notests"

static int64_t read_tsc(void)
{
#ifdef __x86_64__
    return (int64_t)__builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

struct tsc_sample {
    int64_t ticks, ns;
};

/* The tightest of a few, since any one may be interrupted. */
static struct tsc_sample sample_tsc(void)
{
    struct tsc_sample best = {0};
    int64_t least_spread = INT64_MAX;
    for (int i = 0; i < 8; i++) {
        struct timespec now;
        int64_t before = read_tsc();
        clock_gettime(CLOCK_MONOTONIC, &now);
        int64_t spread = read_tsc() - before;
        if (spread < least_spread) {
            least_spread = spread;
            best = (struct tsc_sample){before, now.tv_sec * 1000000000 + now.tv_nsec};
        }
    }
    return best;
}

/* An emulated guest reads the host's counter, and on a busy host it hangs trying to time that. */
static int64_t measure_tsc_khz(void)
{
    struct tsc_sample first = sample_tsc();
    poll(NULL, 0, TSC_SAMPLE_MS);
    struct tsc_sample last = sample_tsc();
    return (last.ticks - first.ticks) * 1000000 / (last.ns - first.ns);
}

static bool add_kvm(const struct keeper *keeper, struct error *err)
{
    struct stat status;
    if (stat(KVM_PATH, &status) < 0) {
        return error_from_errno(err, "find " KVM_PATH);
    }
    return root_add_device(&keeper->root, KVM_PATH, status.st_rdev, err);
}

bool qemu_prepare(struct qemu *qemu, struct keeper *keeper, const struct keeper_root *wanted,
                  struct error *err)
{
    bool emulates = keeper->host->settings.emulates;
    qemu->tsc_khz = emulates ? measure_tsc_khz() : 0;
    return filter_compile(&qemu->filter, FILTER_FOR_PROGRAM, err) &&
           root_prepare_bare(&keeper->root, &keeper->slot, err) &&
           disks_open(&qemu->disks, keeper, wanted, &qemu->filter, err) &&
           (emulates || add_kvm(keeper, err));
}

static int64_t cores_of(const struct keeper *keeper)
{
    int64_t millis = MIN(keeper->limits.cpu_millis, keeper->host->hierarchy.cpu_millis);
    return MIN((millis + 999) / 1000, CORES_MAX);
}

bool qemu_limit(struct keeper *keeper, struct error *err)
{
    const struct keeper_limits *job = &keeper->limits;
    int64_t cores = cores_of(keeper);
    struct keeper_limits limits = {
        .cpu_millis = (keeper->armed ? job->cpu_millis : cores * 1000) + DEVICES_CPU_MILLIS,
        .memory_bytes = guest_host_bytes(job->memory_bytes),
        .processes = cores + OTHER_THREADS,
    };
    return cgroup_limit(&keeper->cgroup, &limits, err);
}

/* With spaces between them. No lock is asked for, or one QEMU could keep others from a layer. */
static char *write_options(const struct qemu *qemu, const struct keeper *keeper, const int *files)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out) {
        abort();
    }
    fprintf(out, KIT_PROGRAM " " QEMU_PROGRAM " " MACHINE " %s -smp %" PRId64 " -m %" PRId64 "M",
            keeper->host->settings.emulates ? "-accel tcg,tb-size=64 -cpu max,la57=off,erms=off"
                                            : "-accel kvm -cpu host,vmx=off,svm=off",
            cores_of(keeper), guest_ram_bytes(keeper->limits.memory_bytes) / MIB);
    fprintf(out,
            " -kernel /proc/self/fd/%d -initrd /proc/self/fd/%d"
            " -drive if=none,id=scratch,format=raw,file=/proc/self/fd/%d,werror=report,"
            "cache.direct=on,cache.no-flush=on"
            " -drive if=none,id=layers,format=vmdk,readonly=on,file=/proc/self/fd/%d,"
            "file.locking=off",
            files[0], files[1], files[2], files[3]);
    for (uint32_t i = 0; i < qemu->disks.order.disk_count; i++) {
        fprintf(out, ",extents.%u.locking=off", i);
    }
    fputs(" -append", out);
    fclose(out);
    return text;
}

static bool spawn(const struct qemu *qemu, struct keeper *keeper, struct program program,
                  struct error *err)
{
    char kernel_options[160] = KERNEL_OPTIONS;
    if (qemu->tsc_khz > 0) {
        snprintf(kernel_options, sizeof kernel_options,
                 KERNEL_OPTIONS " mitigations=off tsc=reliable tsc_early_khz=%" PRId64,
                 qemu->tsc_khz);
    }
    AUTO_FREE char *options = write_options(qemu, keeper, program.fds);
    const char *argv[WORDS_MAX] = {NULL};
    size_t count = 0;
    for (char *rest = options; rest;) {
        argv[count++] = strsep(&rest, " ");
    }
    argv[count] = kernel_options;
    program.argv = argv;
    struct blueprint blueprint = {&keeper->slot, &keeper->root, &keeper->cgroup, &qemu->filter,
                                  &program};
    AUTO_CLOSE int ferrys_end = -1;
    return packet_pair(&keeper->news_fd, &ferrys_end, err) &&
           spawn_sandbox(&blueprint, ferrys_end, &keeper->init, err);
}

/* The host formats the scratch disk while it is new, and never reads it again. */
bool qemu_start(const struct qemu *qemu, struct keeper *keeper, int *log_fd, struct error *err)
{
    if (!volume_make_image(&keeper->volume, err) || !cgroup_reset(&keeper->cgroup, err) ||
        !qemu_limit(keeper, err)) {
        return false;
    }
    AUTO_CLOSE int kernel = open(KIT_KERNEL, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int initramfs = open(KIT_INITRAMFS, O_RDONLY | O_CLOEXEC);
    int scratch = keeper->volume.image_fd;
    if (kernel < 0 || initramfs < 0 || fchown(scratch, keeper->slot.first_id, 0) < 0) {
        return error_from_errno(err, "open a guest's files");
    }
    const struct disks *disks = &qemu->disks;
    int files[4 + GUEST_DISKS_MAX] = {kernel, initramfs, scratch, disks->index_fd};
    memcpy(files + 4, disks->images, sizeof disks->images);
    struct program program = {.fds = files,
                              .fd_count = 4 + disks->order.disk_count,
                              .log_fd = log_fd,
                              .file_bytes = lseek(scratch, 0, SEEK_END)};
    return spawn(qemu, keeper, program, err);
}
