/* Shuffles of whole vectors, in steps that each take an instruction or two. x86 can move dwords
 * anywhere in a vector, but narrower lanes only within a block of 16 bytes. */
#pragma once

#include "codegen/lanes.h"

enum { BLOCK_BYTES = 16 };

/* The least that is at least `count`. */
static inline int power_of_two_from(int count)
{
    int power = 1;
    while (power < count)
        power *= 2;
    return power;
}

/* A window holds pixels of `channels` neighbouring elements. These give one element of each of the
 * first `lanes` pixels, and the window of several vectors. All channels of a window share the moves
 * between blocks. */
LLVMValueRef take_channel(Module *module, Type type, LLVMValueRef window, int lanes, int channels,
                          int channel);
LLVMValueRef interleave_channels(Module *module, Type type, const LLVMValueRef *vectors,
                                 int channels);

/* Interleaves `count` rows within each block of `side` lanes, and gives one of as many parts: a
 * column, if the blocks are square. Overwrites `rows`. The other parts share most of the work. */
LLVMValueRef unpack_rows(Module *module, LLVMValueRef *rows, int count, int side, int part);

/* Whether look_up_bytes works for vectors of so many lanes. */
bool can_look_up_bytes(const Module *module, int lanes);
/* The bytes at `places` in a table that is `count` vectors of one block, a power of two. */
LLVMValueRef look_up_bytes(Module *module, const LLVMValueRef *blocks, int count,
                           LLVMValueRef places);
