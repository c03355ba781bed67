/* Sentences for `show --explain`. The schedule's bounds must have been inferred, and the results
 * live in its arena. */
#pragma once

#include "schedule/schedule.h"

/* NULL unless the stage goes through memory at root although other stages read it. */
const char *why_unfused(const Schedule *schedule, const Stage *stage);

/* For a stage whose costliest statement has no lanes. */
const char *why_scalar(const Schedule *schedule, const Stage *stage);
