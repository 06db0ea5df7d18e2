/* The URLs that users give: of inputs, deliveries, buckets and webhooks. No error quotes one. */
#pragma once

#include "schemas/field.h"

#define URL_LONGEST 8192

/* Each reads a const char *. */
extern const struct field_type field_url;        /* http or https */
extern const struct field_type field_source_url; /* those, or s3 */
extern const struct field_type field_s3_url;

/* "s3://BUCKET/KEY". As AWS's tools take it, the key is not escaped. */
struct s3_url {
    char bucket[64];
    const char *key; /* borrowed; a folder's is "" or ends with a slash */
};

bool url_is_s3(const char *url);
bool s3_url_parse(const char *url, struct s3_url *parsed, struct error *err);

/* Without the password and the query, which may be credentials: fit for messages. To be freed. */
char *url_redact(const char *url);

extern const struct text_rule bucket_name_rule;
