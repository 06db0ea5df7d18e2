/* What a live sandbox uses of its limits. Its history starts when somebody first asks. */
#pragma once

#include "worker/live/live.h"

live_operation usage_serve;
