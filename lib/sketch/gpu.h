/* What the GPU's sketch rules share. */
#pragma once

#include "sketch/rules.h"

/* Steps for each element read, from which shared memory pays, and registers do. */
#define HEAVY_REUSE 12.0
#define SOME_REUSE 1.5
/* A sum's steps, from which a team of threads can share it at all, and from which that pays. */
enum { SHORTEST_TEAM_SUM = 8, LONG_SUM = 32 };
/* Each tiled dimension multiplies the shapes to price, and few sums have reuse along more. */
enum { MOST_TILED = 4 };
enum { REGISTER_BYTES = 4 };

/* What the rules' weights depend on, taken from a unit's longest sum. */
typedef struct {
    bool tileable, along_memory;
    double reuse, outputs, steps;
} SumTraits;

SumTraits find_traits(const Sketcher *sketcher, const Unit *unit);

/* The product of the extents of the axes from `first` to before `end`. */
double count_points(const Stage *stage, int first, int end);
#define count_outputs(stage) count_points(stage, 0, (stage)->rank)
#define count_steps(stage) count_points(stage, (stage)->rank, (stage)->axis_count)

/* How many steps of each of a stage's axes something spans. */
typedef struct {
    int64_t sizes[MAX_AXES];
} Box;

Box unit_box(void);
Box whole_box(const Stage *stage);
double box_volume(const Box *box, int first, int end);

/* How many values one index of a load in `stage` spans within the box, and how many elements the
 * load does. */
int64_t index_span(const Stage *stage, const Index *index, const Box *box);
double load_span(const Stage *stage, const Value *load, const Box *box);

/* Steps of the sum for each element that it reads. */
double sum_reuse(Arena *arena, const Stage *sum);
/* The load with most elements, through whatever is inlined; NULL if there is none. */
const Value *largest_load(Arena *arena, const Stage *stage);
/* Whether that is contiguous along the innermost reduction. */
bool reduces_along_memory(Arena *arena, const Stage *sum);

/* A load of a sum's own body, which may be of an inlined stage. */
typedef struct {
    const Stage *sum;
    const Value *load;
    bool staged; /* it is worth a copy in shared memory, and a block's share of it is a box */
    Type type;   /* of that copy: nothing narrower than a register, so that it is widened once */
} Operand;

/* A block's threads, and each thread's outputs, along every dimension. */
typedef struct {
    Box threads, outputs;
    double cycles; /* a rough estimate */
    /* Outputs and threads, in all and then along the column. Tiles of one kind differ only in how
     * they share out the rows among several dimensions. */
    double kind[4];
} BlockTile;

typedef LIST(BlockTile) BlockTiles;

typedef struct {
    const Sketcher *sketcher;
    const Unit *unit;
    LIST(Operand) operands;
    bool shared; /* the operands go through shared memory */
    int column;  /* the dimension along which threads and vectors lie side by side */
    int lanes;
    bool tiled[MAX_AXES];
    bool sliding[MAX_AXES]; /* neighbours read the same elements at other steps, as in a window */
    bool reused[MAX_AXES];  /* it slides, or some operand does not depend on it */
    BlockTiles tiles;
} BlockTiling;

/* All but its tiles. */
BlockTiling find_block_tiling(const Sketcher *sketcher, const Unit *unit, bool shared);
/* The most promising tiles, with like ones next to each other. None may fit the target. */
BlockTiles best_block_tiles(const BlockTiling *tiling);
/* Into how many interleaved runs a thread's outputs along a dimension are cut. */
int64_t virtual_threads(const BlockTiling *tiling, const BlockTile *tile, int axis);
/* Of the copies for one sum, where `steps` has the sizes of its reduction's axes. */
double staged_bytes(const BlockTiling *tiling, const BlockTile *tile, const Stage *sum,
                    const Box *steps);
/* `depth` steps of the sum's long axis, and the whole of its last `windows` short ones. */
Box reduction_tile(const Stage *sum, int64_t depth, int windows);

/* The lanes of a vector that suits all of the unit's stages. */
int unit_lanes(const Sketcher *sketcher, const Unit *unit);
/* A knob for the width of a vector that divides the axis. */
Amount offer_vector(const Sketcher *sketcher, const Stage *stage, int axis, int lanes);
