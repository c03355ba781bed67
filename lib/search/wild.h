/* Arbitrary legal schedules, for testing that no schedule changes a result. */
#pragma once

#include "base/random.h"
#include "task/task.h"

/* Steps that `build` accepts, and that compile quickly. */
Strings wild_steps(Arena *arena, const Task *task, Random *random);
