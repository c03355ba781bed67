/* What this process may use of the machine, within its affinity mask, limits and control groups. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

int host_threads(void);

/* A value for OMP_PLACES: a CPU for each thread, with no core used twice before all are used. NULL
 * if there are too few CPUs. */
const char *host_places(Arena *arena, int threads);

/* The memory of the machine or container, and what this process's own limits leave of that. */
int64_t host_machine_bytes(void);
int64_t host_memory_bytes(void);

/* The latter and what sets it, as in "0.3 GB (ulimit -v)". Valid until the next call. */
const char *host_memory_limit(void);

/* How much of that is not taken, counting caches as free. */
int64_t host_memory_left(void);

/* Whether so little is left that processes may stall, waiting for pages to be reclaimed. */
bool host_memory_is_full(void);

/* Grows whenever Linux kills a process for lack of memory. */
int64_t host_memory_kills(void);

/* Bytes of data cache at level 1, 2 or 3; 0 if the system does not say. */
int64_t host_cache_bytes(int level);

/* An Arm core's MIDR_EL1, as Linux lists it; 0 if the core is offline. False after the last core.
 */
bool host_core_identity(int core, uint64_t *identity);

/* Whether an emulator such as qemu-user runs this process, so that its times mean nothing. */
bool host_is_emulated(void);
