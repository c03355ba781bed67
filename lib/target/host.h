/* What this process may use of the machine, within its affinity mask and control groups. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

int host_threads(void);
int64_t host_memory_bytes(void);

/* Bytes of data cache at level 1, 2 or 3; 0 if the system does not say. */
int64_t host_cache_bytes(int level);

/* An Arm core's MIDR_EL1, as Linux lists it; 0 if the core is offline. False after the last core.
 */
bool host_core_identity(int core, uint64_t *identity);

/* Whether an emulator such as qemu-user runs this process, so that its times mean nothing. */
bool host_is_emulated(void);
