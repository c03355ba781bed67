/* What the files that emit loads and stores share. */
#pragma once

#include "codegen/emitter.h"

typedef struct {
    const Buffer *buffer;
    const Index *offset;
    Type type;    /* of a lane */
    int64_t unit; /* the buffer's elements in a lane */
} LaneAccess;

/* Whether the elements from start + low to start + high may be read, wanted or not. */
bool is_readable(const Emitter *emitter, const Buffer *buffer, const Index *start, int64_t low,
                 int64_t high);
bool has_masked_moves(const Emitter *emitter, Type type);

/* Neighbouring elements, whatever the emitter's mask. Lanes that `mask` turns off are 0. */
LLVMValueRef load_plain(Emitter *emitter, const LaneAccess *access, const Index *start, int lanes);
LLVMValueRef load_masked(Emitter *emitter, const LaneAccess *access, const Index *start,
                         LLVMValueRef mask);
/* Lanes that are not neighbours, without a gather; else NULL. `stride` is 0 if they have none. */
LLVMValueRef load_shuffled(Emitter *emitter, const LaneAccess *access, const Index *first,
                           int64_t stride);

/* A mask of `length` lanes, with each of `pixels` for all its channels. NULL stands for all. */
LLVMValueRef mask_of_channels(Emitter *emitter, LLVMValueRef pixels, int channels, int length);

/* Metadata, whose `operand` may be NULL. */
void add_hint(Module *module, LLVMValueRef instruction, const char *hint, LLVMValueRef operand);
