/* What one thread of a launch runs. PTX and the emulation come from this same code, and differ only
 * in a GpuBackend. */
#pragma once

#include "codegen/emitter.h"
#include "codegen/gpu/device.h"

typedef struct {
    const Value *place; /* of the first lane */
    LLVMValueRef address;
    int bytes, alignment;
    bool writes;
} DeviceAccess;

typedef struct GpuBackend {
    unsigned global_space;   /* of addresses */
    bool poisons;            /* a thread's buffers hold NaN until they are written */
    bool status_is_indirect; /* the frame holds the status's address, and not the status */
    LLVMValueRef (*read_index)(Emitter *emitter, Thread index);
    LLVMValueRef (*shared_memory)(Emitter *emitter);
    void (*barrier)(Emitter *emitter);
    LLVMValueRef (*shuffle)(Emitter *emitter, LLVMValueRef word, int64_t distance); /* of an i32 */
    void (*check)(Emitter *emitter, const DeviceAccess *access); /* before it; may be NULL */
} GpuBackend;

/* Gives `function`, whose first parameter is the frame, its body. */
void emit_launch(Module *module, const Program *program, const Launch *launch,
                 const GpuBackend *backend, LLVMValueRef function);

bool launch_checks_indices(const Launch *launch);

/* For the emitter. emit_gpu_stmt returns false for a statement that is the same as on a CPU. */
bool emit_gpu_stmt(Emitter *emitter, const Stmt *stmt);
LLVMValueRef emit_gpu_load(Emitter *emitter, const Value *load);
LLVMValueRef emit_gpu_shuffle(Emitter *emitter, const Value *shuffle);
