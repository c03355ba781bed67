/* Rebuilds, checks and races the best kernels of two databases. */
#pragma once

#include "base/options.h"

typedef struct {
    double allowed; /* the slowdown that passes: 0.03 for 3% */
    double race_time;
    bool strict;
} Gate;

/* `paths` are the older and the newer. Prints a table, and fails unless the newer passes. */
Error compare_databases(Arena *arena, const Command *command, const char *const paths[2],
                        Gate gate);
