/* The record of a build that runs here: this writes its log, renews its lease, and ends it. */
#pragma once

#include "dispatcher/services.h"

struct journal;

/* How long its record may go unrenewed. */
int64_t journal_lease_ms(const struct services *services);

/* For a record that is BUILD_BUILDING. The dispatcher does not stop until it is closed. */
struct journal *journal_new(struct services *services, const char *project, const char *id);

/* Adds a line. */
PRINTF_LIKE(2) void journal_say(struct journal *journal, const char *format, ...);

/* Adds what a step has printed, in lines, until the build has had its fill of those. */
void journal_quote(struct journal *journal, const char *data, size_t size);

/* Whether the record has lapsed or gone, so that the build must not go on. */
bool journal_is_lost(const struct journal *journal);

/* Ends the record, as failed at `step` unless `err` is NULL, and then frees the journal. */
void journal_close(struct journal *journal, const char *step, const struct error *err);
