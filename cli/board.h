/* Live progress on standard error: redrawn in place on a terminal, and as plain lines elsewhere. */
#pragma once

#include "cli/subject.h"

/* As subject_wait(). Shows a batch's counts, a pipeline's steps, and a job's own progress. */
bool board_follow(struct api *api, struct subject *subject, int64_t deadline_ms, struct error *err);
