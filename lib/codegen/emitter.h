/* What the files of the emitter share. */
#pragma once

#include "codegen/arithmetic.h"
#include "codegen/lanes.h"
#include "lower/lower.h"

typedef struct {
    const void *key;
    LLVMValueRef value;
} Known;

/* The state within one function. */
typedef struct {
    Module *module;
    LLVMBuilderRef builder;
    Ir *ir;
    const Program *program;
    LLVMValueRef function;
    LLVMValueRef *variables;    /* by id */
    LIST(const Var *) counters; /* of the loops round this place */
    struct Driver *driver;      /* NULL except in `drive` */
    LIST(Known) buffers;
    LIST(Known) indices; /* computed in a block that dominates this one */
    LLVMValueRef stray;  /* an i1 in memory: whether a checked index was out of range */
    const Facts *facts;  /* that hold in every lane, masked or not */
    const Var *lane;     /* within a vector loop */
    int width;
    bool interleaves;       /* as the vector loop says */
    bool streamed;          /* some store may have gone past the caches */
    LLVMValueRef lane_room; /* on the stack, for gathers and scatters; NULL until one needs it */
    LLVMValueRef mask;      /* the lanes that count, or NULL for all */
    const struct GpuBackend *gpu; /* NULL on a CPU */
    const Buffer *filled; /* on a GPU, the one stage in global memory that the launch writes */
    int sites;            /* the barriers and shuffles so far */
} Emitter;

Emitter emitter_begin(Module *module, const Program *program, LLVMValueRef function);

/* A value or index that uses the lane gives a vector; any other, a scalar. */
LLVMValueRef emit_value(Emitter *emitter, const Value *value);
LLVMValueRef emit_index(Emitter *emitter, const Index *index);
/* As emit_index, but a vector may have i32 lanes, and on a GPU a scalar may be an i32. */
LLVMValueRef emit_narrow_index(Emitter *emitter, const Index *index);

/* Lanes of `type` that each start at `load`'s place: its own type, or a word of several. */
LLVMValueRef emit_load(Emitter *emitter, const Value *load, Type type);
/* For a contiguous vector load whose first lane is at that offset. */
void prefetch_for(Emitter *emitter, const Buffer *buffer, const Index *first);
void emit_store(Emitter *emitter, const Stmt *store);
/* The block within a vector loop that interleaves. */
void emit_interleaved_stores(Emitter *emitter, const Stmt *block);
/* At the end of a phase: makes what went past the caches visible to other threads. */
void finish_streaming(Emitter *emitter);
LLVMValueRef emit_dot(Emitter *emitter, const Value *dot);
void emit_stmt(Emitter *emitter, const Stmt *stmt);

/* Runs the loop's body for each value from `start` to `end` - 1 of its variable. */
void emit_counted(Emitter *emitter, const Stmt *loop, LLVMValueRef start, LLVMValueRef end);
/* In `drive`: compiles the phase into functions of its own, and has the team call them. */
void emit_phase(Emitter *emitter, const Stmt *phase);

/* What a branch or loop learns and computes is forgotten when it ends. */
typedef struct {
    int indices;
    const Facts *facts;
    LLVMValueRef mask;
} Scope;
Scope scope_begin(const Emitter *emitter);
void scope_end(Emitter *emitter, Scope scope);
void scope_assume(Emitter *emitter, const Value *condition, bool holds);
void scope_mask(Emitter *emitter, LLVMValueRef lanes);

LLVMValueRef entry_alloca(Emitter *emitter, LLVMTypeRef type);
/* The memory of a buffer on the stack, which has `type` if this is the first call for it. */
LLVMValueRef stack_buffer(Emitter *emitter, const Buffer *buffer, LLVMTypeRef type,
                          unsigned alignment);
LLVMValueRef buffer_address(const Emitter *emitter, const Buffer *buffer);
LLVMValueRef element_address(Emitter *emitter, const Buffer *buffer, const Index *offset);
/* `value` itself if it is a vector already. */
LLVMValueRef splat(Emitter *emitter, LLVMValueRef value);
/* From an array of 8-byte slots. `space` is the address space of the pointer that is loaded. */
LLVMValueRef load_word(Module *module, LLVMValueRef array, int slot);
LLVMValueRef load_pointer(Module *module, LLVMValueRef array, int slot, unsigned space);
/* And whatever else a call decides. */
void load_sizes(Emitter *emitter, LLVMValueRef frame);

/* At the start of a function, and at its end, where `status` points to the call's i32. */
void watch_for_stray_index(Emitter *emitter);
void report_stray_index(Emitter *emitter, LLVMValueRef status);
/* Whatever the function has seen. */
void report_status(Emitter *emitter, LLVMValueRef status, int code);

enum { MAX_WIDTH = 64 };
