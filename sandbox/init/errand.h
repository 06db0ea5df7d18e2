/* What init does with a live sandbox's files. lib/wire/files.h has the language. */
#pragma once

#include "lib/base/error.h"

/*
 * Runs the verb `argv[0]`, as "mayfly:read", on the order that standard input starts with, and
 * answers on standard output. For a child that has become the user and set PWD, if there is a
 * workdir.
 */
bool errand_run(const char *const *argv, struct error *err);
