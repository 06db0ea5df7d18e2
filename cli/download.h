/* Fetches a job's output files. */
#pragma once

#include "cli/subject.h"

#define DOWNLOAD_DEFAULT_FOLDER "out"

/*
 * Saves `outputs`, which are some or all of the final job's, below `folder`. The folder is made
 * only if there are any. A broken transfer is taken up again where it broke.
 */
bool download_outputs(struct api *api, const struct subject *job, const json_t *outputs,
                      const char *folder, struct error *err);
