/* E2B's "NAME:TAG" is the catalog's "NAME..TAG", and for the default tag just "NAME". No I/O. */
#pragma once

#include <glib.h>

#include "schemas/field.h"

#define DEFAULT_TAG "default"
#define TAG_MARK ".."
#define TAGS_PER_REQUEST 32

/* [NAMESPACE/]NAME[:TAG], or a template's id. The namespace means nothing. */
extern const struct text_rule tagged_name_rule;
extern const struct field tag_field;

/* Its name, and then its tag if it has one. For g_strfreev(). */
GStrv tagged_name_split(const char *tagged);

/* Fails unless a project may give a template this name. */
bool tagged_name_check_own(const char *name, struct error *err);

/* These return what mayfly calls the template, to be freed. `tag` may be NULL. */
char *tagged_entry(const char *name, const char *tag);
char *e2b_template_name(const char *tagged);
