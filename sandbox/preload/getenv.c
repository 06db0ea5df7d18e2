/*
 * What a waiting interpreter is started with, to learn which variables its libraries have read. It
 * lists their names, each with its zero, in the file at INTERPRETER_NOTES_FD, until that is full.
 *
 * It names no library, and takes these from whichever libc the template has.
 */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sandbox/preload/getenv.h"
#include <stdatomic.h>

char *getenv(const char *name);
char *secure_getenv(const char *name) __attribute__((alias("getenv")));

static char *notes = MAP_FAILED;
static atomic_size_t noted;

static void note(const char *name, size_t size)
{
    /* Another library's constructor can be the first to ask, ahead of any of ours. */
    if (noted == 0) {
        notes =
            mmap(NULL, INTERPRETER_NOTES_BYTES, PROT_WRITE, MAP_SHARED, INTERPRETER_NOTES_FD, 0);
    }
    size_t at = atomic_fetch_add(&noted, size);
    if (notes != MAP_FAILED && at < INTERPRETER_NOTES_BYTES) {
        size_t room = INTERPRETER_NOTES_BYTES - at;
        memcpy(notes + at, name, size < room ? size : room);
    }
}

char *getenv(const char *name)
{
    size_t length = strlen(name);
    note(name, length + 1);
    for (char **entry = environ; entry && *entry && length > 0; entry++) {
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=') {
            return *entry + length + 1;
        }
    }
    return NULL;
}
