/* The options that each fill one field of a job, a live sandbox or a command in one. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "lib/base/error.h"

enum option_use {
    FOR_JOB = 1,
    FOR_SANDBOX = 2,
    FOR_COMMAND = 4,
};

/* Those options as they were typed. */
struct field_words;

/* `own`, which ends with {0}, is the rest of the command's options. */
struct field_words *field_words_new(enum option_use use, const GOptionEntry *own);

/* For CLEANUP(): frees *slot. */
void field_words_drop(struct field_words **slot);

/* All of the command's options, for its syntax. */
const GOptionEntry *field_words_options(const struct field_words *words);

/* Writes what was typed over `document`, which is then to be read with TYPING_LOOSE. */
bool field_words_apply(const struct field_words *words, json_t *document, struct error *err);

/* Prints a field's error. Speaks of "--memory", which was typed, rather than of "limits.memory". */
void field_words_note_mistake(const struct field_words *words, struct error *err);

/* Appends words of the command line, which may be NULL, to a list. */
bool words_append(json_t *list, char *const *words, struct error *err);

/* JSON can hold only UTF-8. */
bool word_check(const char *word, struct error *err);

/* A job's `network`, from the word after --network, which is UTF-8. */
json_t *network_of(const char *word);
