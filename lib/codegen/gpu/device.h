/* The device's half of a GPU kernel: PTX, and how a host must launch it. */
#pragma once

#include "codegen/compile.h"
#include "runtime/device_plan.h"

/* runtime/device_plan.h says what the fields mean. */
typedef struct {
    Code code; /* PTX, or LLVM IR if that form was asked for */
    LIST(DeviceLaunch) launches;
    int64_t constant_bytes, scratch_bytes;
    bool checks_indices;
} DeviceCode;

/* `form` is CODE_ASSEMBLY or CODE_LLVM. Entries' names start with `name`. */
Error device_compile(Arena *arena, const struct Program *program, const char *name, CodeForm form,
                     DeviceCode *device);
