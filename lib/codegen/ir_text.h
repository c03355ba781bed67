/* Parts of a kernel that are written as LLVM IR text. */
#pragma once

#include "codegen/module.h"

/* Parses `source`, with the module's name for each `$`, and links it into the module. */
Error module_add_text(Module *module, const char *source);
