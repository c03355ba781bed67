/* What this process may use of the machine, within its affinity mask and control groups. */
#pragma once

#include <stdint.h>

int host_threads(void);
int64_t host_memory_bytes(void);

/* Bytes of data cache at level 1, 2 or 3; 0 if the system does not say. */
int64_t host_cache_bytes(int level);
