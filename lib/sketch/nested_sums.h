/* Finds the reductions that can share one register tile, and the dot products for them. */
#pragma once

#include "sketch/tiling.h"

/* A reduction in the tile. */
typedef struct TiledSum {
    const Stage *stage;
    const struct TiledSum *reader; /* NULL for an outermost one */
    int columns, rows;             /* its axes; there may be no rows */
    const Value *term;             /* with the inlined stages that differ by column put in */
    bool has_inner;
    const Intrinsic *dot;
    /* With a dot product, `axis` is cut into [laps of `lap`] x steps x group x [period]. */
    int axis;
    int64_t lap, period;
} TiledSum;

typedef LIST(TiledSum *) TiledSums;

const Var *columns_of(const TiledSum *sum);

bool is_laid_out(const Sketcher *sketcher, const Value *load);

/* Whether an inner sum reads the input across its rows so often that each tile transposes it. */
bool is_turned(const Sketcher *sketcher, const TiledSum *sum, const Value *load);

/* Whether a sum with a dot product reads a copy in its own order of what is not a constant. */
bool needs_pack(const TiledSum *sum, const Value *load);

int count_dots(const TiledSums *sums);

/* The unit's sums and those within, with the columns that allow the most dot products. Empty if it
 * has neither those nor inner sums, or no dimension suits. */
TiledSums find_tiled_sums(const Sketcher *sketcher, const Unit *unit);
