/* What the sketch rules share. A rule looks at a stage and writes lines of a template. */
#pragma once

#include "schedule/bounds.h"
#include "schedule/intrinsics.h"
#include "sketch/access.h"

typedef struct {
    Arena *arena;
    Schedule *schedule; /* with the inlined stages inlined, and nothing else done */
    const Target *target;
    Strings lines;
    Strings placements; /* lines that must follow all loops: attachments... */
    Strings packs;      /* ...and then packs, which follow their readers' loops */
    Strings layouts;    /* last of all, as they may put inlined stages into their readers */
    const char *layout;
    const char *threaded; /* what a line that shares work among threads starts with */
    Stages constants;     /* whose layout is written */

    /* When all stages run a block of rows at a time inside the last one. */
    const Stage *last;
    int shared_axes;    /* the leading axes that its outer loops walk */
    int64_t block_rows; /* at most, of the last of them */
} Writer;

/* A stage with loops, and the reductions that it is the epilogue of. */
typedef struct {
    Stage *stage;
    Stages sums; /* just `stage`, if it is a reduction itself */
} Unit;

/* One way to schedule a unit. */
typedef struct Plan {
    const char *name;
    void (*write)(Writer *writer, const Unit *unit, const struct Plan *plan);
    int axis;             /* along which the vectors lie */
    const Intrinsic *dot; /* to sum with, if any */
    int outputs;          /* of a Winograd tile */
    bool fallback;        /* worth few samples */
} Plan;

typedef LIST(Plan) Plans;

/* The rules: each adds the plans that it has for a unit. */
void plan_winograd(const Writer *writer, const Unit *unit, Plans *plans);
void plan_register_tile(const Writer *writer, const Unit *unit, Plans *plans);
void plan_vector_reduction(const Writer *writer, const Unit *unit, Plans *plans);
void plan_plain(const Writer *writer, const Unit *unit, Plans *plans);

/* Ansor's rules, for a whole task. Returns false once `variant` is past the last. */
bool write_ansor_sketch(Writer *writer, int variant, const char **name);

void write_register_tile(Writer *writer, const Unit *unit, const Plan *plan);
void write_vector_reduction(Writer *writer, const Unit *unit, const Plan *plan);
void write_elementwise(Writer *writer, const Stage *stage);

/* Where a tiled reduction's operands may be copied. Each is a stage and a loop, as in compute_at.
 */
typedef struct {
    const char *panel; /* outside the loops that reuse a vector operand */
    const char *task;  /* outside those that reuse a broadcast one too */
    bool reused;       /* whether there are such loops */
} Places;
void write_operands(Writer *writer, const Stage *sum, const Plan *plan, const Places *places);
void write_constant_layouts(Writer *writer, const Stage *stage, const char *widening);

/* A constant, or an inlined stage that reads nothing else. */
bool reads_only_constants(const Writer *writer, const Stage *source);
/* For a packed constant that streams from beyond the second cache. */
void say_prefetch(Writer *writer, const Stage *reader, const char *packed);

/* The rows and vectors of the best register tiles, as the choices of a knob. */
typedef struct {
    int64_t outer_rows, rows, columns; /* extents; outer rows are tiled only with whole rows */
    int64_t group;                     /* a tile's columns should divide it, unless it is 1 */
    int lanes, registers;
    bool reuses;  /* both rows and columns share loads */
    bool tallest; /* offer one height for each width, as the rows are split evenly anyway */
    bool by_lane; /* the target multiplies by one lane of a register */
    int row_sums; /* accumulators that each row needs besides its own */
} TileShape;
const char *tile_choices(Arena *arena, const TileShape *shape);

void say(Writer *writer, Strings *lines, const char *format, ...) PRINTF_LIKE(3, 4);
/* Declares STAGE/role, and returns that name. */
const char *say_knob(Writer *writer, const Stage *stage, const char *role, const char *choices);

/* Numbers for a knob's choices, each once, ascending, none above `limit`. */
typedef struct {
    int count;
    int64_t values[32];
} Numbers;
void add_number(Numbers *numbers, int64_t value, int64_t limit);
const char *numbers_text(Arena *arena, const Numbers *numbers);

static inline const char *axis_name(const Stage *stage, int axis)
{
    return stage->axes[axis].var->name;
}

/* Its extent within a block of rows, if the sketch has those. */
int64_t axis_extent(const Writer *writer, const Stage *stage, int axis);
/* Of the axes from `first` to before `end`, and at most 2^30. */
int64_t extent_product(const Stage *stage, int first, int end);
/* The last dimension before `end` with more than one step, or -1. */
int last_axis(const Writer *writer, const Stage *stage, int end);
/* Whether an extent that comes from data depends on the axis, or is its own. */
bool is_data_dependent(const Stage *stage, int axis);
Values expanded_loads(Arena *arena, const Stage *stage);
/* Fuses the loops and shares them among the threads, unless the sketch runs by blocks of rows. */
void say_parallel(Writer *writer, const char *stage, const char *loops);
