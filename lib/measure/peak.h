/* The most that this machine can compute. */
#pragma once

#include "target/target.h"

/* f32 operations a second on one core, with the target's vectors, measured for a few tens of
 * milliseconds. 0 if the target does not run here, or has no fused multiply-add. */
double measure_core_peak(const Target *target);
