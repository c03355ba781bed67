/* LLVM's passes and code generator. */
#pragma once

#include "codegen/compile.h"
#include "codegen/module.h"

/* Gives an empty module its triple and data layout. */
Error machine_adopt(Module *module);

/* The CPU to compile a function for, before the target's features are added. */
const char *machine_baseline(const Module *module);

/* Verifies and optimises the module, and gives it in `form`. */
Error machine_generate(Module *module, CodeForm form, Code *code);
