/* GET /v1/jobs/{id}/document: what a job was asked to do. */
#pragma once

#include "dispatcher/api/call.h"

call_step jobs_document;
