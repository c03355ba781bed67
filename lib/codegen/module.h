/* The LLVM module being built, and the seam between a kernel's loops and its runtime. */
#pragma once

#include "base/text.h"
#include "runtime/kernel.h"
#include "task/task.h"

#include <llvm-c/Core.h>

typedef struct {
    Arena *arena;
    const Task *task;
    const char *name; /* the prefix of every symbol */
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
} Module;

/* A kernel's loops. runtime/kernel.h says what the two functions do. */
typedef struct {
    LLVMValueRef prepare, drive;
    int64_t constant_bytes, scratch_bytes;
    int workers; /* the most that any phase uses; 1 needs no OpenMP */
} KernelParts;

/* The length of the workload's frame. */
int frame_slots(const Workload *workload);

/* NAME.suffix, the name of an inner function. */
const char *module_symbol(const Module *module, const char *suffix);

/* A new internal function NAME.suffix, compiled for the target's instructions and vector width. */
LLVMValueRef module_function(Module *module, const char *suffix, LLVMTypeRef type);

/* Calls the intrinsic `name`, overloaded on `types`. */
LLVMValueRef module_intrinsic(Module *module, const char *name, LLVMTypeRef *types, int type_count,
                              LLVMValueRef *arguments, int argument_count);

/* The type of a function that takes these arguments, and a call of one. */
LLVMTypeRef module_signature(Module *module, LLVMTypeRef result, LLVMValueRef *arguments,
                             int count);
LLVMValueRef module_call(Module *module, LLVMValueRef callee, LLVMTypeRef result,
                         LLVMValueRef *arguments, int count);

/* A constant i64. */
LLVMValueRef module_word(Module *module, int64_t value);

/* The value of a C struct whose fields all have 8 bytes. `pointers` replace the first of them. */
LLVMValueRef module_struct(Module *module, const void *fields, size_t bytes,
                           const LLVMValueRef *pointers, int pointer_count);

/* The address of a new constant NAME.suffix. For a string, one of that name is used again. */
LLVMValueRef module_constant(Module *module, const char *suffix, LLVMValueRef value);
LLVMValueRef module_string(Module *module, const char *suffix, const char *text);

LLVMTypeRef module_pointer(const Module *module);
LLVMTypeRef module_void(const Module *module);

/* A scalar if `lanes` is 1. f16 and bf16 are held as their bits, in i16. */
LLVMTypeRef module_type(Module *module, Type type, int lanes);

/* The type that has as many lanes as `value`. */
LLVMTypeRef module_type_like(Module *module, Type type, LLVMValueRef value);

/* 1 for a scalar. */
int value_lanes(LLVMValueRef value);

/* Sets a function attribute that LLVM knows by name, such as "noinline". */
void module_mark(Module *module, LLVMValueRef function, const char *attribute, uint64_t value);

/* For profilers and debuggers. */
void module_allow_stack_walks(Module *module, LLVMValueRef function);

/* For a function that runs for less time than optimising it would take. */
void module_skip_optimising(Module *module, LLVMValueRef function);

/* An empty module in a context of its own. */
Module module_open(Arena *arena, const Task *task, const char *name);
void module_close(Module *module);
