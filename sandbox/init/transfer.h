/*
 * Files into and out of /job, as an entry stream. Each runs in a child of init, as the job's user,
 * while no process of the job is alive.
 */
#pragma once

#include "lib/wire/message.h"

/* From standard input. */
bool transfer_unpack(struct error *err);

/* To standard output. */
bool transfer_pack(const struct pack_message *bounds, struct error *err);

/* An error from errno, of kind ERROR_INVALID if the job's files can have caused it. False. */
bool transfer_fail(struct error *err, const char *action, const char *path);
