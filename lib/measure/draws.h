/* Looks for test data on which a wrong kernel would show. */
#pragma once

#include "measure/bench.h"

/* Ready for use when zeroed. */
typedef struct {
    int tries;
    double least_weakness;
    int best[MAX_TENSORS];
    bool settled;
} DrawSearch;

/* The inputs and constants whose data kiln may choose: those without a file that are not index
 * data. */
TensorSet free_tensors(const Task *task);

/* Judges the timed scenes. Returns true, having changed the bench's draws, if they are to be
 * prepared again. Otherwise sets its `partial` and `weakness`. */
bool choose_draws(DrawSearch *search, Bench *bench);
