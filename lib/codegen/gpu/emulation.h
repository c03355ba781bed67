/* A GPU's kernel for the host: an ordinary kernel whose `create` and `run` hand each launch to the
 * emulator of target/emulator_interface.h. */
#pragma once

#include "codegen/compile.h"
#include "codegen/module.h"

/* Also defines NAME_emulator. The module is for the host. */
Error emit_emulation(Module *module, const struct Program *program, KernelParts *parts);
