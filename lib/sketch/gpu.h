/* What the GPU's sketch rules share. */
#pragma once

#include "sketch/draft.h"

Error add_gpu_sketches(Arena *arena, const Task *task, Sketches *sketches);

/* A stage at root, and those that are computed inside its launch. */
typedef struct {
    Stage *stage;
    Stages sums;  /* as a Unit has them, or every stage with one value for each row */
    int row_axes; /* the leading dimensions that the sums have */
    bool joined;  /* it has sums besides those that its stage is the epilogue of */
} FusedKernel;

/* One way to schedule a kernel. */
typedef struct {
    const char *name;
    Strings lines;
    double weight; /* against the kernel's other plans */
} GpuPlan;

/* Each writes a kernel's lines, or returns false if it finds no way that fits the target. */
bool write_shared_tile(Writer *writer, const FusedKernel *kernel);
bool write_direct_tile(Writer *writer, const FusedKernel *kernel);
bool write_cross_thread(Writer *writer, const FusedKernel *kernel);
bool write_turn(Writer *writer, const FusedKernel *kernel);
bool write_thread_map(Writer *writer, const FusedKernel *kernel);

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
bool has_data_dependent_axis(const Stage *stage);
/* Whether neighbours along a dimension read the same elements at other steps, as in a window. */
bool slides(Arena *arena, const Stage *sum, int axis);

/* A load of a sum's own body, which may be of an inlined stage. */
typedef struct {
    const Stage *sum;
    const Value *load;
    bool staged; /* it is worth a copy in shared memory, and a block's share of it is a box */
} Operand;

typedef LIST(Operand) Operands;

Operands find_operands(const Writer *writer, const FusedKernel *kernel);
/* What the copy of an operand holds: nothing narrower than a register, so that it is widened once.
 */
Type staged_type(const Operand *operand);

/* A block's threads, and each thread's outputs, along every dimension. */
typedef struct {
    Box threads, outputs;
    double cycles; /* a rough estimate */
} BlockTile;

typedef LIST(BlockTile) BlockTiles;

typedef struct {
    const Writer *writer;
    const FusedKernel *kernel;
    Operands operands;
    bool shared; /* the operands go through shared memory */
    int column;  /* the dimension along which threads and vectors lie side by side */
    int lanes;
    bool tiled[MAX_AXES], sliding[MAX_AXES];
} BlockTiling;

BlockTiling find_block_tiling(const Writer *writer, const FusedKernel *kernel, bool shared);
/* The most promising tiles, with like ones next to each other. None may fit the target. */
BlockTiles best_block_tiles(const BlockTiling *tiling);
/* Into how many interleaved runs a thread's outputs along a dimension are cut. */
int64_t virtual_threads(const BlockTiling *tiling, const BlockTile *tile, int axis);
/* Of the copies for one sum, where `steps` has the sizes of its reduction's axes. */
double staged_bytes(const BlockTiling *tiling, const BlockTile *tile, const Stage *sum,
                    const Box *steps);
/* `depth` steps of the sum's long axis, and the whole of its last `windows` short ones. */
Box reduction_tile(const Stage *sum, int64_t depth, int windows);

/* The copies of the operands of `sum`, whose loops are those of the stage `name`. */
void write_fetches(Writer *writer, const BlockTiling *tiling, const Stage *sum, const char *name);

/* The lanes of a vector that suits all of the kernel's stages. */
int kernel_lanes(const Writer *writer, const FusedKernel *kernel);
/* The names of a stage's axes from `first` up to `end`, each after a space. */
const char *axis_names(Arena *arena, const Stage *stage, int first, int end);
/* The widths of a vector that divide `extent`, as the choices of a knob. */
const char *vector_choices(Arena *arena, int64_t extent, int64_t lanes);
