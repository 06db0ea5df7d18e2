/* The verbs of `mayfly schedule` that read files. */
#pragma once

#include "cli/verbs.h"

int schedule_apply(const struct noun *noun, int argc, char **argv);
int schedule_import(const struct noun *noun, int argc, char **argv);
