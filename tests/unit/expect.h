/* cmocka, and assertions about errors, text and bytes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>

#include "lib/base/error.h"

/* Declares a test that has no fixture. */
#define TEST(name) static void name(G_GNUC_UNUSED void **state)

/* `call` succeeds. It must report to a variable named `err`. */
#define assert_ok(call)                             \
    do {                                            \
        if (!(call)) {                              \
            fail_msg("%s: %s", #call, err.message); \
            abort();                                \
        }                                           \
    } while (0)

/* `call` fails with that kind, and a message that holds `words`. */
#define assert_fails(call, wanted_kind, words)   \
    do {                                         \
        assert_false(call);                      \
        assert_contains(err.message, words);     \
        assert_int_equal(err.kind, wanted_kind); \
    } while (0)

#define assert_contains(text, words) expect_words(text, words, __FILE__, __LINE__)

static inline void expect_words(const char *text, const char *words, const char *file, int line)
{
    if (!text || !strstr(text, words)) {
        fail_msg("%s:%d: \"%s\" is not in \"%s\"", file, line, words, text ? text : "(null)");
    }
}

static inline void assert_bytes_equal(GBytes *bytes, const void *data, size_t size)
{
    assert_non_null(bytes);
    assert_int_equal(g_bytes_get_size(bytes), size);
    assert_true(size == 0 || memcmp(g_bytes_get_data(bytes, NULL), data, size) == 0);
}

/* The same bytes for the same size, with no period that could hide a misplaced piece. */
static inline char *noise_new(size_t size)
{
    char *noise = g_malloc(size + sizeof(uint64_t));
    uint64_t value = size;
    for (size_t i = 0; i < size; i += sizeof value) {
        value = value * 6364136223846793005U + 1442695040888963407U;
        memcpy(noise + i, &value, sizeof value);
    }
    return noise;
}
