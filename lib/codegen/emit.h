/* Loop IR to LLVM IR. */
#pragma once

#include "codegen/module.h"

struct Program;

void emit_program(Module *module, const struct Program *program, KernelParts *parts);
