/* What the files of the register-tile rule share. */
#pragma once

#include "sketch/writer.h"

/* The axes of a tile; -1 where there is none. */
typedef struct {
    int columns, rows, outer_rows;
    bool shares[MAX_AXES]; /* a vector operand does not depend on this dimension */
    int64_t phases[MAX_AXES];
    int64_t extents[MAX_AXES]; /* of each phase */
    bool transposed;           /* the columns are not the last dimension */
} Tiling;

Tiling find_tiling(const Writer *writer, const Stage *sum, int columns);

/* Whether some operand is the same in every column. */
bool has_broadcast(const Writer *writer, const Stage *sum, int columns);

/* Splits and unrolls the reduction. Returns its loops, outermost first. */
const char *say_reduction(Writer *writer, const Stage *sum, const Plan *plan);

/* Cuts a long reduction into blocks whose panels fit a cache. Returns the loop, or "". */
const char *say_blocks(Writer *writer, const Stage *sum, const Tiling *tiling);
