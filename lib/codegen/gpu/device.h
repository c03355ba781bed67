/* The device's half of a GPU kernel: PTX, and how a host must launch it. */
#pragma once

#include "codegen/module.h"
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

/* The same kernel for the host: an ordinary one whose `create` and `run` hand each launch to the
 * emulator of target/emulator_interface.h. Also defines NAME_emulator. */
KernelParts emit_emulation(Module *module, const struct Program *program);

/* Fails unless the target could start every launch. */
Error check_launches(const struct Program *program);
