/* The bounds of a job's lanes, which its schema and its sandbox must agree on. */
#pragma once

#define LANES_MAX 10
#define LANE_NAME_MAX 32
