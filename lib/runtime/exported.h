/* The functions that a kernel's library exports, and on a CPU the plan that they pass. */
#pragma once

#include <stdint.h>

/* A plan from `create` is the origin of its clones and of theirs. It counts them, itself included,
 * and its few bytes stay until the last is destroyed. */
typedef struct RunPlan RunPlan;

struct RunPlan {
    void *constants, *scratch;
    RunPlan *origin;
    int64_t count;
    void (*release)(void *constants);
};

typedef enum {
    EXPORTED_SUPPORTED,
    EXPORTED_CREATE,
    EXPORTED_CLONE,
    EXPORTED_DESTROY,
    EXPORTED_RUN,
    EXPORTED_RUN_ON,
    EXPORTED_CONSTANTS, /* only by a candidate for a CPU */
    EXPORTED_OBSERVE,   /* only by a network */
    EXPORTED_LENGTH,    /* only by one with a state, as is the next */
    EXPORTED_REWIND,
    /* Only a kernel for a GPU has the rest. */
    EXPORTED_SET_STREAM,
    EXPORTED_DEVICE_ERROR,
} Exported;

enum { EXPORTED_ON_CPU = EXPORTED_RUN_ON + 1 };
