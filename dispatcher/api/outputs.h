/* What links share with the route of outputs. */
#pragma once

#include "dispatcher/api/routes.h"
#include "schemas/result.h"

/* ERROR_NOT_FOUND unless the result has the output at call->path. */
bool outputs_find(const struct call *call, const struct result *result, struct output *output,
                  int64_t *offset, struct error *err);

/* Tells one attempt's outputs from a later one's, and gives nothing of its token away. */
struct edition {
    char text[13];
};

struct edition outputs_edition(const struct result *result);

/* As outputs_send(), to a stranger's browser, and only while the outputs are of that edition. */
void outputs_send_shared(struct call *call, const char *edition);

/* As call_fail(), but whoever has no key is not told the details of an outage. */
void outputs_fail(struct call *call, const struct error *err);
