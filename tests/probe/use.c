#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>

#include "lib/base/cleanup.h"
#include "lib/base/units.h"
#include "tests/probe/probe.h"

#define SAMPLE_US 250000

static long read_clock_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void compute(size_t rounds)
{
    static _Thread_local volatile uint64_t result = 1;
    uint64_t value = result;
    for (size_t i = 0; i < rounds; i++) {
        value = (value ^ value >> 29) * 6364136223846793005U + 1;
    }
    result = value;
}

static void *spin(void *unused)
{
    compute(SIZE_MAX);
    return unused;
}

void use_cpu(char **words)
{
    for (size_t i = number(words[0]); i > 0; i--) {
        pthread_t thread;
        require(pthread_create(&thread, NULL, spin, NULL) == 0, "start a thread");
    }
    for (;;) {
        printf("%ld %ld\n", read_clock_us(CLOCK_MONOTONIC),
               read_clock_us(CLOCK_PROCESS_CPUTIME_ID));
        usleep(SAMPLE_US);
    }
}

void use_cpu_for_work(char **words)
{
    long start_us = read_clock_us(CLOCK_MONOTONIC);
    compute(number(words[0]));
    printf("%ld %ld\n", read_clock_us(CLOCK_MONOTONIC) - start_us,
           read_clock_us(CLOCK_PROCESS_CPUTIME_ID));
}

/* Of a file, or with -1 of memory. */
static void *fill_mapping(int fd, size_t size)
{
    int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    void *bytes = mmap(NULL, MAX(size, 1), PROT_READ | PROT_WRITE, flags, fd, 0);
    require(bytes != MAP_FAILED, "mmap");
    return memset(bytes, 'x', size);
}

void use_memory(char **words)
{
    fill_mapping(-1, number(words[0]));
}

void use_memory_forever(char **words)
{
    size_t size = number(words[0]);
    puts("started");
    for (;;) {
        munmap(fill_mapping(-1, size), size);
    }
}

void use_processes(char **words)
{
    size_t count = 0;
    for (pid_t pid; count < number(words[0]) && (pid = fork()) >= 0; count++) {
        if (pid == 0) {
            /* It has no handlers, so this never returns. */
            _exit(pause());
        }
    }
    printf("%zu\n", count);
    require(count == number(words[0]), "fork");
}

void use_processes_forever(char **words)
{
    (void)words;
    require(getppid() == 1, "only a sandbox's command may swarm");
    puts("started");
    signal(SIGCHLD, SIG_IGN);
    /* A child that has had a child makes room for another. */
    for (pid_t first = getpid();;) {
        if (fork() > 0 && getpid() != first && read_clock_us(CLOCK_MONOTONIC) % 2) {
            _exit(EXIT_SUCCESS);
        }
    }
}

static bool write_file(const char *path, size_t size)
{
    static char block[64 * KIB];
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    ssize_t count = 0;
    while (fd >= 0 && size > 0 && (count = write(fd, block, MIN(size, sizeof block))) > 0) {
        size -= (size_t)count;
    }
    return fd >= 0 && size == 0;
}

void use_disk(char **words)
{
    fill_mapping(-1, number(words[2]));
    require(write_file(words[0], number(words[1])), "write");
}

void use_mapped_disk(char **words)
{
    AUTO_CLOSE int fd = open(words[0], O_RDWR | O_CREAT | O_CLOEXEC, 0644);
    require(ftruncate(fd, (off_t)number(words[1])) == 0, "make the file");
    fill_mapping(fd, number(words[1]));
}

void use_files(char **words)
{
    size_t count = 0;
    for (; count < number(words[0]); count++) {
        char name[32];
        snprintf(name, sizeof name, "%zu", count);
        if (!write_file(name, number(words[1]))) {
            break;
        }
    }
    printf("%zu\n", count);
    require(count == number(words[0]), "write");
}

void use_depth(char **words)
{
    for (size_t depth = number(words[1]); depth > 0; depth--) {
        require(mkdir(words[0], 0755) == 0 && chdir(words[0]) == 0, "mkdir");
    }
    require(write_file("file", 1), "write");
}
