/* Jobs, pipelines and batches, put into words. */
#pragma once

#include "cli/subject.h"

/* Prints it for people, or as the server's own JSON. */
void report_print(const struct subject *subject, bool as_json);

/* Prints nothing for an empty value, and the lines of a long one beneath each other. */
PRINTF_LIKE(2) void report_row(const char *name, const char *format, ...);

/* Prints a line for each of these attempts that a job's own result does not describe. */
void report_print_earlier(const json_t *job, const json_t *attempts);

/* "attempt 2 failed (timeout): MESSAGE", to be freed. */
char *report_attempt(const json_t *attempt);

/* These return text to be freed: "failed (exit 3)", and "a=1, b=2". */
char *report_state(const json_t *described);
char *report_labels(const json_t *job);

/* Likewise "40% encoding" of a job, and "3 of 8 done, 2 running" of a batch or a step; or "". */
char *report_progress(const json_t *job);
char *report_counts(const json_t *group, bool with_bar);
char *report_step_counts(const json_t *step, bool with_bar);
