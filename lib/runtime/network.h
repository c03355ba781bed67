/* A compiled network: its kernels, and the order in which one team runs them over one arena. */
#pragma once

#include "runtime/kernel.h"

#include <stdbool.h>

enum { MOST_NETWORK_SIZES = 8, MOST_NETWORK_TENSORS = 368 };
enum { MOST_CALL_SLOTS = FRAME_SIZES + MOST_NETWORK_SIZES + 128 };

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
    int64_t length;                    /* of the state, in rows */
    int64_t turn;                      /* which of the two halves has the state that is replaced */
    int64_t sizes[MOST_NETWORK_SIZES]; /* of the last call */
    bool is_started;                   /* there has been one since the state was empty */
} ArenaHeading;

/* What a plan keeps between calls. A tensor that only gains rows has one place, with room for all
 * of them. Any other is read from one half of a block and written to the other. So a call changes
 * nothing that counts until it has succeeded. */
typedef struct {
    int64_t tensors;     /* how many there are */
    int64_t length_size; /* the size that counts the rows, or -1 */
    int64_t most_rows;
    int64_t added, added_per_size[MOST_NETWORK_SIZES]; /* rows, by a call */
    int64_t kept_sizes; /* a bit for each that the state's other extents have */
    int64_t halves_at, half_bytes;
    int64_t rowless; /* how many of the tensors have no rows */
} StateFacts;

/* Beside the frame's, these slots hold 0, the state's length, and where its halves are. */
enum { NO_SLOT = -1, LENGTH_SLOT = -2, OLD_HALF_SLOT = -3, NEW_HALF_SLOT = -4 };

/* The compiler writes this as words, so the pointers come first. `program` has each size's least
 * value, and then the variants, of which a call takes the first that holds its sizes. A variant has
 * its length in words, each size's limit, and then for each call:
 *
 *     the kernel's number, the length of its frame, and three words for each slot of that
 *
 * The three are a slot of the network's frame, a number to add to it, and one to add for each row
 * of the state. The last slot is the kernel's result. The first tensor of the network's frame is
 * the weights file's path. */
typedef struct {
    const CompiledKernel *const *kernels;
    const int64_t *program;
    int64_t size_count, call_count;
    StateFacts state;
    WeightsHeading heading;
} CompiledNetwork;
