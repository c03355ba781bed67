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
    bool rows_share;           /* it has rows, and they share a vector operand */
    bool broadcasts;           /* some operand is the same in every column */
    bool constant_vectors;     /* all the others are constants */
    bool gathers;              /* a vector operand is strided, and would cost much to pack */
    int64_t group;             /* of columns that read one element of some operand, or 1 */
} Tiling;

Tiling find_tiling(const Sketcher *sketcher, const Stage *sum, int columns);
/* Whether the load differs from column to column. If not, it is broadcast. */
bool is_vector_operand(const Value *load, const Stage *sum, int columns);

/* The shape of the loops that a register tile is cut from. */
typedef struct {
    int64_t outer_rows, rows, columns; /* extents; outer rows are tiled only with whole rows */
    int64_t group;                     /* a tile's columns should divide it, unless it is 1 */
    int temporaries;                   /* registers that the tile cannot have */
    int lanes, registers; /* set by offer_register_tiles, as are `vectors` and `by_lane` */
    int vectors;          /* the one width to offer, or 0 */
    bool reuses;          /* both rows and columns share loads */
    bool tallest;         /* offer one height for each width, as the rows are split evenly anyway */
    bool by_lane;         /* the target multiplies by one lane of a register */
    int row_sums;         /* accumulators that each row needs besides its own */
} TileShape;

/* A knob for the best register tiles. Each has these parts. */
enum { TILE_OUTER_ROWS, TILE_ROWS, TILE_COLUMNS };
KnobRef offer_register_tiles(const Sketcher *sketcher, const Stage *sum, TileShape shape);
