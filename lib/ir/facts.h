/* What is known at a point in a program, beyond the variables' extents. */
#pragma once

#include "ir/value.h"

/* A list of indices known to be at least 0. NULL knows nothing. */
typedef struct Facts {
    const Index *index;
    const struct Facts *rest;
} Facts;

/* `facts`, and whatever tests of indices follow from `condition` being true. */
const Facts *facts_assume(Ir *ir, const Facts *facts, const Value *condition);
const Facts *facts_deny(Ir *ir, const Facts *facts, const Value *condition);

/* An interval that holds `index` wherever the facts hold. */
Range facts_range(Ir *ir, const Facts *facts, const Index *index);

/* The same, more slowly, with each min and max taken case by case. */
Range facts_range_by_cases(Ir *ir, const Facts *facts, const Index *index);

/* Whether `index` is sure to be at least 0. */
bool facts_prove(Ir *ir, const Facts *facts, const Index *index);
