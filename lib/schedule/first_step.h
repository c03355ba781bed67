/* When a reduction gains from `decompose_reduction`. */
#pragma once

#include "schedule/bounds.h"

/* With a rolled spatial loop inside its reduction, a stage adds to memory, and asks each time
 * whether that holds anything yet. Only a long run of steps in registers makes that negligible. */
bool tests_first_step_often(const Nest *nest);
