/* A GPU's kernel for the host: an ordinary kernel whose `create` and `run` hand each launch to the
 * emulator of target/emulator_interface.h. */
#pragma once

#include "codegen/compile.h"
#include "codegen/module.h"

/* Defines the exported functions, and NAME_emulator, in a module for the host. */
Error emulation_define(Module *module, const struct Program *program);
