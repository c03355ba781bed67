/* What the plans of kernels and of networks share. */
#pragma once

#include "runtime/exported.h"
#include "runtime/system.h"

INTERNAL int is_supported(void);

/* A new origin, which owns the constants. Without them, or without memory, it is NULL. */
INTERNAL RunPlan *plan_for(void *constants, void (*release)(void *constants));
