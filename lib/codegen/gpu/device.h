/* The device's half of a GPU kernel: PTX, and how a host must launch it. */
#pragma once

#include "codegen/compile.h"

/* Every entry takes one parameter, by value: the `frame_slots` 8-byte slots of codegen/module.h's
 * frame. All its pointers are the device's, and FRAME_STATUS holds a pointer to the i32. A launch
 * of `create` reads only the slots of FRAME_CONSTANTS and of the caller's constants. */
typedef struct {
    const char *entry;
    bool in_create;
    uint32_t grid[3], block[3];
    uint32_t shared_bytes; /* dynamic; there is no static shared memory */
} DeviceLaunch;

typedef struct {
    Code code;                   /* PTX, or LLVM IR if that form was asked for */
    LIST(DeviceLaunch) launches; /* in order, on one stream; those of `create` copy constants too */
    int frame_slots;
    int64_t constant_bytes, scratch_bytes; /* each aligned to 64 bytes; neither need be cleared */
    bool checks_indices;                   /* if not, no launch touches the status */
} DeviceCode;

/* `form` is CODE_ASSEMBLY or CODE_LLVM. Entries' names start with `name`. */
Error device_compile(Arena *arena, const struct Program *program, const char *name, CodeForm form,
                     DeviceCode *device);
