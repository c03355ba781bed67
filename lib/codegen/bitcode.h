/* Brings lib/runtime into a module. Its files were compiled to bitcode when kiln was built, so a
 * kernel is one object that needs no library of kiln's, and exporting it needs no C compiler. */
#pragma once

#include "codegen/module.h"

/* The runtime's function `name`, which link_runtime supplies later; and a call of it. */
LLVMValueRef runtime_function(Module *module, const char *name, LLVMTypeRef type);
LLVMValueRef call_runtime(Module *module, const char *name, LLVMTypeRef result,
                          LLVMValueRef *arguments, int count);

/* Defines a constant that the runtime declares as GENERATED. */
LLVMValueRef define_for_runtime(Module *module, const char *name, LLVMValueRef value);

/* Adds what the module uses from these files of lib/runtime, as internal symbols NAME.symbol. They
 * are named without `.c`, each before those that it calls, and NULL ends the list. */
Error link_runtime(Module *module, const char *const *files);
