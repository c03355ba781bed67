/* The LLVM module being built, and the seam between a kernel's loops and its runtime. */
#pragma once

#include "base/text.h"
#include "codegen/compile.h"
#include "runtime/kernel.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>

typedef struct {
    Arena *arena;
    const Task *task;
    const char *name;           /* the prefix of every symbol */
    const NetworkCode *network; /* if it is the module that calls one's kernels */
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    const struct Backend *backend;
    LLVMTargetMachineRef machine;
    const char *baseline;        /* the CPU to compile a function for, before features are added */
    bool recurs_in_scalars;      /* some loop may read the element that its last step stored */
    bool widens_sums;            /* see short_sums.h */
    LIST(LLVMValueRef) routines; /* as maths/maths.h describes them */
    bool fuses_by_libm;          /* whether to fuse a multiply-add even without the instruction */
} Module;

/* An empty module for the task's target, in a context of its own. */
Error module_open(Arena *arena, const Task *task, const char *name, Module *module);

/* Frees the module. Unless `filling` it failed, first optimises it and gives it in `form`. */
Error module_finish(Module *module, Error filling, CodeForm form, Code *code);

/* A kernel's loops. runtime/kernel.h says what the two functions do. */
typedef struct {
    LLVMValueRef prepare, drive; /* a network has no `prepare` */
    int64_t constant_bytes, scratch_bytes;
    int workers; /* the most that any phase uses; 1 needs no OpenMP */
} KernelParts;

/* Loop IR to LLVM IR, for a CPU. */
KernelParts emit_program(Module *module, const struct Program *program);

/* In the frame. That of one past the last tensor is the frame's length. */
int tensor_slot(const Workload *workload, int tensor);
/* Of an array of 8-byte slots, such as the frame. */
LLVMValueRef slot_address(Module *module, LLVMValueRef array, int slot);

/* Starts to build the function's body; and a new block in the function being built. */
void module_begin(Module *module, LLVMValueRef function);
LLVMBasicBlockRef module_block(Module *module);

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

/* A constant i1, and a constant i64. */
LLVMValueRef module_bit(Module *module, bool value);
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

/* For an attribute that LLVM knows by name, such as "noinline". */
unsigned attribute_kind(const char *name);
void module_mark(Module *module, LLVMValueRef function, const char *attribute, uint64_t value);

/* For a function whose calls may be merged and hoisted. */
void module_mark_pure(Module *module, LLVMValueRef function);

/* For profilers and debuggers. */
void module_allow_stack_walks(Module *module, LLVMValueRef function);

/* For a function that runs for less time than optimising it would take. */
void module_skip_optimising(Module *module, LLVMValueRef function);
