/* The most that this machine can compute, and read from its caches and memory. */
#pragma once

#include "target/target.h"

/* f32 operations a second on one core, with the target's vectors, measured for a few tens of
 * milliseconds. 0 if the target does not run here, or has no fused multiply-add. */
double measure_core_peak(const Target *target);

/* Bytes a second in all, when each of `threads` reads `bytes` of its own again and again. It takes
 * about a tenth of a second. 0 if it cannot be measured. */
double measure_bandwidth(int threads, int64_t bytes);
