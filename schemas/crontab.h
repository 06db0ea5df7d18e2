/* A crontab file, as schedules. No I/O. */
#pragma once

#include <jansson.h>

#include "lib/base/error.h"
#include "lib/base/units.h"

#define CRONTAB_MAX_BYTES MIB

struct crontab_options {
    const char *prefix;   /* of the schedules' names */
    const char *timezone; /* until a CRON_TZ; may be NULL */
    const char *template; /* may be NULL */
    bool has_users;       /* as /etc/crontab has, before each command */
};

/*
 * Takes UTF-8, and returns a new list of {"line", "schedule"} for each command, whose document is
 * still to be checked, and of {"line", "note"} for what is left out or may be misread. An error's
 * message starts with "line N: ".
 */
json_t *crontab_parse(const char *text, const struct crontab_options *options, struct error *err);
