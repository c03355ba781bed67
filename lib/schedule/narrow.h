/* What integers can be, and their arithmetic in narrower types. Both hold for any data: a declared
 * `in` range only describes test data. */
#pragma once

#include "schedule/schedule.h"

/* Of an integer value, and of the elements of an integer stage. */
Range value_range(const Value *value);
Range stage_range(Stage *stage);

static inline bool type_holds(Type type, Range range)
{
    return range.low >= type_info[type].lowest && range.high <= type_info[type].highest;
}

/* The narrowest integer type of at least `bytes` that holds `range`, if it is narrower than `own`.
 * Else `own`. */
Type narrowest_type(Range range, int bytes, Type own);

/* The same as a cast of an integer to `type`, with each operation as narrow as can be proven right,
 * but no narrower than that type. */
const Value *value_in_type(Ir *ir, const Value *value, Type type);
/* The same value and type, float or not, with the integer arithmetic within it narrowed. */
const Value *value_narrowed(Ir *ir, const Value *value);

/* Whether the step `narrow` would be accepted, and would give the stage more lanes or less storage.
 * Never for a sum that a dot product could take. Narrowing a stage may let its readers gain. */
bool narrowing_helps(Schedule *schedule, const Stage *stage);
