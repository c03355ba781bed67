/* How fast this machine can read its caches and memory. */
#pragma once

#include <stdint.h>

/* Bytes a second in all, when each of `threads` reads `bytes` of its own again and again. It takes
 * about a tenth of a second. 0 if it cannot be measured. */
double measure_bandwidth(int threads, int64_t bytes);
