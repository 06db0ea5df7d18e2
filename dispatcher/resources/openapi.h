/* The native API's description, made from its resources. */
#pragma once

#include <jansson.h>

/* An OpenAPI 3.1 document, as a new reference. */
json_t *openapi_describe(void);
