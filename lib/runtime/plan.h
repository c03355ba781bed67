/* What the plans of kernels and of networks share. */
#pragma once

#include "runtime/system.h"

/* A plan from `create` is the origin of its clones and of theirs. It counts them, itself included,
 * and its few bytes stay until the last is destroyed. */
typedef struct RunPlan RunPlan;

struct RunPlan {
    void *constants, *scratch;
    RunPlan *origin;
    int64_t count;
    void (*release)(void *constants);
};

INTERNAL int is_supported(void);

/* A new origin, which owns the constants. Without them, or without memory, it is NULL. */
INTERNAL RunPlan *plan_for(void *constants, void (*release)(void *constants));
