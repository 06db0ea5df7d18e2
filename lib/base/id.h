/* Identifiers, in lower-case base 32: safe in a URL, a key and a file name. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ID_LENGTH 26

struct id {
    char text[ID_LENGTH + 1];
};

/* The time and 80 random bits, so that ids sort by age. */
struct id id_new(void);

/* 130 random bits: for tokens and keys, which must not be guessed. */
struct id id_new_secret(void);

#define ID_TIME_DIGITS 10

/* Whether id_new() could have made it. */
bool id_has_form(const char *text, size_t size);
