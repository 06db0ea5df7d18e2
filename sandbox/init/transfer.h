/*
 * Files into and out of /job, as an entry stream. Each runs in a child of init, as the job's user,
 * while no process of the job is alive.
 */
#pragma once

#include "sandbox/init/lane.h"

/* From standard input. Lanes are other users, and may read and run whatever the owner can. */
bool transfer_unpack(bool is_for_lanes, struct error *err);

/* To standard output: from the folder of each lane, if there are any. */
bool transfer_pack(const struct pack_message *bounds, const struct lanes *lanes, struct error *err);

/* An error from errno, of kind ERROR_INVALID if the job's files can have caused it. False. */
bool transfer_fail(struct error *err, const char *action, const char *path);
