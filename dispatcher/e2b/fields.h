/* Field types for E2B's requests. They are only ever read. */
#pragma once

#include "schemas/field.h"

extern const struct field_type field_any;          /* json_t *, checked by whoever gets it */
extern const struct field_type field_flag_or_true; /* bool, true when left out */

/* These two fill no slot. The second takes only an empty list, mapping or text. */
extern const struct field_type field_ignored, field_unsupported;

#define IGNORED(key) .name = (key), .type = &field_ignored
#define UNSUPPORTED(key) .name = (key), .type = &field_unsupported

/* Records that mayfly lacks what was asked for. Returns false. */
bool field_refuse(struct error *err);
