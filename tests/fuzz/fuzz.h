/* What the fuzz targets share. A target is a line in target_list.h, and a folder in seeds/. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "lib/base/cleanup.h"
#include "lib/base/error.h"
#include "lib/wire/buffer.h"

/* `in` holds exactly the input's bytes, so that a read past them is caught. */
typedef void fuzz_target(struct cursor in);

/* Aborts, so that libFuzzer keeps the input. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* Declares wrapped_NAME, which the linker then calls in the function's place. */
#define WRAPPER(name) typeof(name) wrapped_##name __asm__("__wrap_" #name)

/* Whatever the input, a refusal has a kind and a message, and its texts are UTF-8. */
void fuzz_check_error(const struct error *err);

/* Takes the bytes up to the next `end`, or all that are left, as text to be freed. */
char *fuzz_take_text(struct cursor *in, char end);

/* Takes up to `size` bytes. */
struct cursor fuzz_take(struct cursor *in, size_t size);

/* A new descriptor of a file that holds these bytes, at its start. */
int fuzz_file(const void *data, size_t size);

/* All of such a file, from its start. */
GBytes *fuzz_read_back(int fd);

#define TARGET(name) fuzz_target fuzz_##name;
#include "tests/fuzz/target_list.h"
#undef TARGET
