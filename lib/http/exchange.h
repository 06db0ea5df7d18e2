/* Moves a request's body in from libmicrohttpd, and its reply out. */
#pragma once

#include "lib/http/request.h"

/* Takes one call of libmicrohttpd's access handler, with its arguments and its result. */
enum MHD_Result exchange_step(struct http_request *request, const char *data, size_t *size);

/* If the reply is ready while much of the body is to come, sends it as a farewell and says so. */
bool exchange_leave_early(struct http_request *request);
