/* The bounds of extents and reads. */
#pragma once

#include "workload/source.h"

/* Sets every axis's bound and every read's `checked`, or refuses the workload. */
void workload_prove_bounds(Source *source, Arena *arena, Workload *workload);
