/* GET /v1/stats */
#pragma once

#include "dispatcher/api/call.h"

call_step stats_show;
