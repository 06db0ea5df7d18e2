#include "schemas/bucket.h"

#include "schemas/names.h"

static const struct field bucket_fields[] = {
    {FIELD(text, bucket, name), .required = true, .help = "As in s3://NAME/KEY."},
    {FIELD(text, bucket, endpoint), .required = true, .help = "Its URL, without the bucket."},
    {FIELD(text, bucket, region), .fallback_text = "us-east-1",
     .help = "The region that requests are signed for."},
    {FIELD(text, bucket, prefix), .help = "Jobs may only name keys that start so."},
    {FIELD(text, bucket, access_key), .rule = &secret_name_rule, .required = true,
     .help = "The secret that holds the key's id."},
    {FIELD(text, bucket, secret_key), .rule = &secret_name_rule, .required = true,
     .help = "The secret that holds the key's secret."},
    {FIELD(choice, bucket, access), .choices = (const char *const[]){"read", "write", NULL},
     .help = "read, or write, which includes reading."},
    {0},
};
const struct table bucket_table = {bucket_fields, sizeof(struct bucket), NULL};
