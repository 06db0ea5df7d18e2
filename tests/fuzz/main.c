/* One program for all targets, so that it is linked once. MAYFLY_FUZZ_TARGET chooses. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/fuzz/fuzz.h"

#define TARGET(name) {#name, fuzz_##name},

static const struct {
    const char *name;
    fuzz_target *run;
} targets[] = {
#include "tests/fuzz/target_list.h"
};

static fuzz_target *chosen;

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    (void)argc, (void)argv;
    const char *name = g_getenv("MAYFLY_FUZZ_TARGET");
    for (size_t i = 0; i < G_N_ELEMENTS(targets); i++) {
        if (!name) {
            puts(targets[i].name);
        } else if (g_str_equal(name, targets[i].name)) {
            chosen = targets[i].run;
        }
    }
    if (name && !chosen) {
        fprintf(stderr, "there is no target \"%s\"\n", name);
    }
    if (!chosen) {
        exit(name ? EXIT_FAILURE : EXIT_SUCCESS);
    }
    /* GLib only logs a call that breaks its contract. */
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    chosen((struct cursor){.next = data, .left = size});
    return 0;
}

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, condition);
    abort();
}

void fuzz_check_error(const struct error *err)
{
    REQUIRE(err->kind >= ERROR_INVALID && err->kind <= ERROR_SYSTEM && *err->message);
    REQUIRE(g_utf8_validate(err->message, -1, NULL) && g_utf8_validate(err->field, -1, NULL));
}

struct cursor fuzz_take(struct cursor *in, size_t size)
{
    struct cursor taken = {.next = in->next, .left = MIN(size, in->left)};
    in->next += taken.left;
    in->left -= taken.left;
    return taken;
}

char *fuzz_take_text(struct cursor *in, char end)
{
    const uint8_t *found = memchr(in->next, end, in->left);
    struct cursor text = fuzz_take(in, found ? (size_t)(found - in->next) : in->left);
    fuzz_take(in, 1);
    g_autofree char *padded = g_strndup((const char *)text.next, text.left);
    return g_strdup(padded);
}

int fuzz_file(const void *data, size_t size)
{
    int fd = memfd_create("fuzz", MFD_CLOEXEC);
    REQUIRE(fd >= 0 && pwrite(fd, data, size, 0) == (ssize_t)size);
    return fd;
}

GBytes *fuzz_read_back(int fd)
{
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    void *data = g_malloc(size + 1);
    REQUIRE(pread(fd, data, size, 0) == (ssize_t)size);
    return g_bytes_new_take(data, size);
}
