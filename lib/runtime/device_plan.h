/* A kernel for a GPU, as the host launches it. The compiler writes these as words, so every
 * field has 8 bytes and the pointers come first. */
#pragma once

#include <stdint.h>

/* The entry takes one parameter, by value: the frame of runtime/kernel.h. All its pointers are the
 * device's, and FRAME_STATUS holds a pointer to the status. A launch of `create` reads only the
 * slots of FRAME_CONSTANTS and of the caller's constants. */
typedef struct {
    const char *entry;
    int64_t in_create;
    int64_t grid[3], block[3];
    int64_t shared_bytes; /* dynamic; there is no static shared memory */
} DeviceLaunch;

typedef struct {
    const char *ptx;
    const DeviceLaunch *launches; /* in order, on one stream; `create` copies constants so too */
    int64_t launch_count;
    int64_t constant_bytes, scratch_bytes; /* neither need be cleared */
    int64_t checks_indices;                /* if not, no launch touches the status */
} DeviceKernel;
