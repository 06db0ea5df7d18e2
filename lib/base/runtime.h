#pragma once

/* The kinds of sandbox, the weakest first. Stored sizes have these as bits, so none may move. */
enum runtime {
    RUNTIME_NAMESPACE,
    RUNTIME_GVISOR,
    RUNTIME_MICROVM,
    RUNTIME_E2B,
    RUNTIME_COUNT,
};

/* In a set of them. */
#define RUNTIME_BIT(runtime) (1 << (runtime))
