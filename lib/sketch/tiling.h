/* What the files of the register-tile rule share. */
#pragma once

#include "sketch/rules.h"

/* The axes of a tile; -1 where there is none. */
typedef struct {
    int columns, rows, outer_rows;
    bool shares[MAX_AXES]; /* a vector operand does not depend on this dimension */
    int64_t phases[MAX_AXES];
    int64_t extents[MAX_AXES]; /* of each phase */
    bool transposed;           /* the columns are not the last dimension */
} Tiling;

Tiling find_tiling(const Sketcher *sketcher, const Stage *sum, int columns);

/* Whether some operand is the same in every column. */
bool has_broadcast(const Sketcher *sketcher, const Stage *sum, int columns);

/* The shape of the loops that a register tile is cut from. */
typedef struct {
    int64_t outer_rows, rows, columns; /* extents; outer rows are tiled only with whole rows */
    int64_t group;                     /* a tile's columns should divide it, unless it is 1 */
    int lanes, registers;
    bool reuses;  /* both rows and columns share loads */
    bool tallest; /* offer one height for each width, as the rows are split evenly anyway */
    bool by_lane; /* the target multiplies by one lane of a register */
    int row_sums; /* accumulators that each row needs besides its own */
} TileShape;

/* The best register tiles. Each has these parts. */
enum { TILE_OUTER_ROWS, TILE_ROWS, TILE_COLUMNS };
KnobChoices tile_choices(Arena *arena, const TileShape *shape);

/* Splits and unrolls the reduction, and returns its loops. */
LoopList write_tile_steps(const Sketcher *sketcher, const Stage *sum, const Plan *plan);

/* Cuts a long reduction into blocks whose panels fit a cache. Returns their loop, if any. */
LoopRef write_sum_blocks(const Sketcher *sketcher, const Stage *sum, const Tiling *tiling);
