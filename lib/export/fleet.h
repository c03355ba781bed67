/* Decides which tasks' kernels go into the library of each name. */
#pragma once

#include "export/choose.h"

typedef struct {
    const char *name;
    /* Kernels of one workload for one architecture, each for other instructions. Those that need
     * more come first, so the first that a CPU runs is its best. None if there is no kernel. */
    Choices members;
    Choices left_out; /* the name's other tasks that had candidates */
} Fleet;

typedef LIST(Fleet) Fleets;

/* One fleet for each name. Fails if a name could stand for more than one library. */
Error form_fleets(Arena *arena, const Choices *choices, Fleets *fleets);
