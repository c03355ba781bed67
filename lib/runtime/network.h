/* A compiled network: its kernels, and the order in which one team runs them over one arena. */
#pragma once

#include "runtime/kernel.h"

enum { MOST_NETWORK_TENSORS = 368, MOST_CALL_SLOTS = FRAME_SIZES + 8 + 128 };

/* The start of a weights file. The packed constants of each kernel follow. */
typedef struct {
    char mark[8];
    int64_t version;
    int64_t bytes; /* of the whole file */
    char id[32];   /* of the compilation */
} WeightsHeading;

/* The start of the arena. */
typedef struct {
    void (*observer)(void *context, int64_t call, const void *result);
    void *context;
} Observation;

enum { NO_SLOT = -1 };

/* The compiler writes this as words, so the pointers come first. `program` has each size's least
 * value, and then the variants, of which a call takes the first that holds its sizes. A variant has
 * each size's limit, and then for each call:
 *
 *     the kernel's number, the length of its frame, and two words for each slot of that
 *
 * The two are a slot of the network's frame, or NO_SLOT for 0, and a number to add to it. The last
 * slot is the kernel's result. The first tensor of the network's frame is the weights file's path.
 */
typedef struct {
    const CompiledKernel *const *kernels;
    const int64_t *program;
    int64_t size_count, call_count, variant_words;
    WeightsHeading heading;
} CompiledNetwork;
