/* Carries a recipe out, as `mayfly template build` does a Dockerfile, and shares its cache. */
#pragma once

#include "dispatcher/e2b/recipe.h"
#include "dispatcher/services.h"

/*
 * For a record that has just become BUILD_BUILDING, which it ends. Takes the recipe. `wish` has the
 * template's "name", a list of its "tags", and the "limits" of its sandboxes.
 */
void builder_start(struct services *services, struct project *project, const char *id,
                   struct recipe *recipe, json_t *wish);
