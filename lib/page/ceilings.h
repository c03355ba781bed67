/* The roofs of a roofline. They are measured, so only this machine has any. */
#pragma once

#include "target/target.h"

typedef struct {
    const char *name; /* "L2" */
    double speed;     /* bytes a second */
} Bandwidth;

typedef struct {
    double peak;                /* f32 operations a second; 0 if there is no way to measure it */
    LIST(Bandwidth) bandwidths; /* the nearest cache first, and memory last */
} Ceilings;

/* For kernels of `target` that were timed on `host`. An error says why there are none. */
Error measure_ceilings(Arena *arena, const char *host, const Target *target, Ceilings *ceilings);
