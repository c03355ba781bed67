/* The LLVM module being built, and the seam between a kernel's loops and its runtime. */
#pragma once

#include "base/text.h"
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

/* Every candidate's prefix, so that its id covers the code and not the kernel's name. A module of
 * this name has only `create`, `run` and `destroy`. */
#define CANDIDATE_PREFIX "kernel"

/* What `run` returns. */
enum { STATUS_OK, STATUS_BAD_SIZE, STATUS_BAD_INDEX };

/* All generated functions reach their data through the frame, an array of 8-byte slots. */
enum {
    FRAME_CONSTANTS, /* the plan's block of constants, 64-byte aligned and zeroed before `prepare`
                      */
    FRAME_SCRATCH,   /* the plan's scratch, 64-byte aligned and zeroed once */
    FRAME_STATUS,    /* an i32, STATUS_OK at first, which any worker may set */
    FRAME_SIZES,     /* an i64 for each size; then a pointer for each tensor of the workload */
};

/* A kernel's loops. In `prepare` the frame points to the caller's constants; in `drive`, to the
 * inputs and outputs. */
typedef struct {
    LLVMValueRef prepare; /* void (ptr frame): fills the block of constants, on one thread */
    LLVMValueRef drive;   /* void (ptr frame, ptr team): launches each phase in turn */
    int64_t constant_bytes, scratch_bytes;
    int workers; /* the most that any phase uses; 1 needs no OpenMP */
} KernelParts;

/* Declares `void (ptr team, ptr phase, ptr frame, ptr outer, i64 workers, i1 last)`, which `drive`
 * calls for each phase. Every thread of the team runs `drive`. Between them they call
 * `void phase(ptr frame, ptr outer, i64 worker)` once for each worker, and wait for one another
 * unless the phase is the last. */
LLVMValueRef runtime_launcher(Module *module);

/* Defines the launcher and the exported functions round `parts`. */
Error runtime_define(Module *module, const KernelParts *parts);

/* The parameters of NAME_create, and of NAME_run or NAME_run_on, as LLVM IR text. */
void runtime_create_parameters(Text *text, const Workload *workload);
void runtime_run_parameters(Text *text, const Workload *workload, bool on_pool);

/* NAME.suffix, the name of an inner function. */
const char *module_symbol(const Module *module, const char *suffix);

/* A new internal function NAME.suffix, compiled for the target's instructions and vector width. */
LLVMValueRef module_function(Module *module, const char *suffix, LLVMTypeRef type);

/* Calls the intrinsic `name`, overloaded on `types`. */
LLVMValueRef module_intrinsic(Module *module, const char *name, LLVMTypeRef *types, int type_count,
                              LLVMValueRef *arguments, int argument_count);

/* A scalar if `lanes` is 1. f16 and bf16 are held as their bits, in i16. */
LLVMTypeRef module_type(Module *module, Type type, int lanes);

/* The type that has as many lanes as `value`. */
LLVMTypeRef module_type_like(Module *module, Type type, LLVMValueRef value);

/* 1 for a scalar. */
int value_lanes(LLVMValueRef value);

/* Sets a function attribute that LLVM knows by name, such as "noinline". */
void module_mark(Module *module, LLVMValueRef function, const char *attribute, uint64_t value);

/* An empty module in a context of its own. */
Module module_open(Arena *arena, const Task *task, const char *name);
void module_close(Module *module);
