/*
 * What the routes of the catalog's kinds share. The route names the kind. An entry is shown as it
 * is stored, without its member "private".
 */
#pragma once

#include "dispatcher/api/routes.h"

/* Of the entry that call->id names. */
struct catalog_name entries_name(const struct call *call);

/* Gives a document that has no name the path's, if there is one. */
void entries_fill_name(const struct call *call, json_t *document);

/* Takes the name from the body if the path has none. They must agree if both have one. */
bool entries_take_name(struct call *call, const char *name, const struct text_rule *rule,
                       struct error *err);

/*
 * Stores `document`, which a POST may not replace, and answers with it, and with what `extra` has
 * unless that is NULL. Consumes both.
 */
void entries_store(struct call *call, json_t *document, json_t *extra);
