/* Checks how a pipeline's steps depend on each other. For pipeline.c. */
#pragma once

#include "schemas/pipeline.h"

/* Sets each step's depth, and sorts them. */
bool steps_put_in_order(struct pipeline *pipeline, struct error *err);
