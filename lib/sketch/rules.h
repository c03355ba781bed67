/* What the sketch rules share. A sketch is made by separate decisions, listed in sketch.c,
 * so that a new rule of one kind combines with every rule of the others:
 *
 *     treatment   how each recurrence takes its steps             treatments.c
 *     inlining    which stages lose their loops or are rewritten  inlining.c, rewriting.c
 *     fusion      which of the rest run under which loop          fusion.c, pipeline.c and others
 *     vectors     their axis, and any dot product to sum with     vectors.c
 *     tiling      a unit's loops, for each choice of vectors      a file for each rule
 *
 * Tiling rules leave two more decisions to shared code: which loops threads take (threads.c), and
 * how operands are packed (operands.c). */
#pragma once

#include "schedule/bounds.h"
#include "schedule/rewrites.h"
#include "sketch/access.h"
#include "sketch/builder.h"

/* The part of a stage that one block of its host has. */
typedef struct {
    const Buffer *buffer;      /* of the stage */
    int64_t extents[MAX_AXES]; /* at most; 0 for a whole axis */
    int rows;                  /* the dimension that blocks go along, or -1 */
} BlockPart;

/* When some stages run a block at a time inside the loops of one that reads them. */
typedef struct {
    LoopRef task, block;
    LIST(BlockPart) parts;
    KnobRef tile;   /* if all their tiles have one shape: PIPELINE_ROWS, then vectors */
    bool cuts_sums; /* it is tall enough for reductions to go in blocks too */
    bool bounded;   /* no copy may be made of a whole operand */
} Blocks;

enum { PIPELINE_ROWS, PIPELINE_VECTORS };

typedef struct {
    Arena *arena;
    const Schedule *schedule; /* to analyse: rewritten and inlined, but not tiled */
    const Target *target;
    Builder loops, placements, packs, layouts;
    const char *layout; /* the mode of rewrite_layout */
    const char *family; /* the name of its inlining rule, unless that is the usual one */
    const char *prefix; /* of its sketches' names */
    bool removes_more;  /* than the rules before it, of stages or loops */
    Stages constants;   /* whose layout is written */
    KnobRef threads;    /* whether to use any, if that is in doubt */
    bool steps_alone;   /* one thread takes all the steps of each recurrence */
    KnobRef deal;       /* whether they take runs of steps or take turns, if the work is uneven */
    /* Of the unit that is being planned or written. */
    const Blocks *blocks; /* or NULL */
    bool serial;          /* it is too small to share among threads */
} Sketcher;

/* Recurrences. */

/* One way to treat each of a task's recurrences, in their order. */
typedef struct {
    const struct Treatment **ways;
    const char *prefix; /* of its sketches' names */
    double weight;
} Treatments;

typedef LIST(Treatments) TreatmentList;

/* Every way for each recurrence is in one of them. A task without recurrences has one. */
TreatmentList list_treatments(Arena *arena, const Task *task);
void treat_recurrences(Sketcher *sketcher, const Treatments *treatments);
/* Makes a scan of each reduction that runs up to its own place. */
void scan_running_reductions(const Sketcher *sketcher);

/* The dimensions that may be cut into blocks, as bits. A recurrence's ordered axes may not, and nor
 * may any of an output that changes only a few places of its input. */
uint32_t cuttable_axes(const Schedule *schedule, const Stage *stage);
/* Whether plan_ordered alone may write its loops. */
bool keeps_its_order(const Schedule *schedule, const Stage *stage);

/* Inlining, and the rewriting that goes with it. */

typedef struct InlineRule InlineRule;
extern const InlineRule cpu_inlining, apart_inlining, online_inlining, stencil_inlining,
    eager_inlining;
extern const InlineRule gpu_inlining, ansor_inlining;

/* Starts a sketch by rewriting and inlining each stage that the rule accepts. */
Error start_sketcher(Arena *arena, const Task *task, const char *layout, const InlineRule *rule,
                     const Treatments *treatments, Sketcher *sketcher);

/* Whether no stage would grow beyond so many nodes. */
bool inlining_fits(Schedule *schedule, Stage *stage, int largest);

void unroll_windows(const Sketcher *sketcher);
void trim_masked_sums(const Sketcher *sketcher);
void take_softmax_online(const Sketcher *sketcher);
Error join_outputs(const Sketcher *sketcher, Schedule *schedule);
void narrow_integers(const Sketcher *sketcher, Schedule *schedule);

/* Fusion. */

typedef struct Plan Plan;
typedef LIST(Plan) Plans;

/* One way to put a reduction in vectors. */
typedef struct {
    const char *name;     /* for the sketch's */
    double weight;        /* against the other ways */
    int axis;             /* a dimension, or an axis of the reduction */
    const Intrinsic *dot; /* to sum with, if any */
} Vectors;

/* A stage with loops, and those that are computed inside them. */
typedef struct {
    Stage *stage;
    Stages sums;  /* the reductions that it is the epilogue of, or just itself if it is one */
    int row_axes; /* the leading dimensions that the sums have */
    bool joined;  /* on a GPU, `sums` also has other stages with one value for each row */
    const Blocks *blocks; /* that it runs in, or NULL */
    bool serial;
    LIST(Vectors) vectors; /* added by the vector rules */
    Plans plans;           /* added by the tiling rules */
} Unit;

typedef LIST(Unit) Units;

typedef struct {
    const char *name;
    double weight; /* of its sketches; 0 if the rule does not apply */
    Units units;
} Fusion;

/* Groups the stages into units, and may write steps that all of their sketches share. */
typedef Error FusionRule(Sketcher *sketcher, Fusion *fusion);
FusionRule fuse_epilogues, fuse_in_row_blocks, fuse_after_deep_sums, fuse_in_pipelines;
FusionRule fuse_nested_sums, fuse_rows_on_gpu, cut_sums_on_gpu;

/* The stages that are left, each reduction joined to its elementwise consumer. */
Units find_units(const Sketcher *sketcher);

/* Vectors. */

/* Adds the ways that it has for a unit with a reduction. */
typedef void VectorRule(const Sketcher *sketcher, Unit *unit);
VectorRule vectorize_last_dimension, vectorize_other_dimension, vectorize_reduction;
/* The first way of those rules alone, so that a workload has one at all sizes. */
VectorRule vectorize_panels;

/* The last reduction axis along which every operand is contiguous or can be packed, or -1. */
int contiguous_axis(const Sketcher *sketcher, const Stage *sum);
/* A strided operand is packed first: a constant for nothing, and an input if it is read often. */
bool is_worth_packing(const Sketcher *sketcher, const Stage *sum, const Value *load);

/* Tiling. */

typedef void PlanWriter(Sketcher *sketcher, const Unit *unit, const Plan *plan);
PlanWriter write_register_tile, write_vector_reduction, write_elementwise;

/* One way to schedule a unit. */
struct Plan {
    const char *name;
    PlanWriter *write;
    double weight;        /* against the unit's other plans */
    int axis;             /* along which the vectors lie */
    const Intrinsic *dot; /* to sum with, if any */
    const void *details;  /* whatever else the rule worked out */
};

/* Adds the plans that it has for a unit and its vectors. It sees those of the rules before it. */
typedef void TilingRule(const Sketcher *sketcher, Unit *unit);
TilingRule plan_histogram, plan_winograd, plan_register_tile, plan_vector_reduction, plan_plain;
TilingRule plan_parted_tile, plan_ordered, plan_block_tiles, plan_cross_thread, plan_turn,
    plan_thread_map;

/* The dimensions that the stage's terms each give, as bits; 0 if it is no histogram. */
uint32_t find_bins(const Schedule *schedule, const Stage *sum);
/* The dimension along which an elementwise stage's vectors lie, or -1. */
int vector_axis(const Sketcher *sketcher, const Stage *stage);
/* Lets an output that the caches cannot hold be stored past them. */
void offer_streaming(const Sketcher *sketcher, const Stage *stage);
/* Whether a register tile's reduction is long enough to cut into blocks. */
bool is_deep(const Stage *sum);

/* The weightiest is kept first, and one without weight is left out. */
void add_plan(const Sketcher *sketcher, Unit *unit, Plan plan);
void add_vector_plan(const Sketcher *sketcher, Unit *unit, PlanWriter *write, Vectors vectors);

/* Ansor's rules make all the decisions for a whole task. Returns the sketch's name, or NULL once
 * `variant` is past the last. */
const char *write_ansor_sketch(Sketcher *sketcher, int variant);

/* Threads on a CPU. */

/* Lets a small task run on one thread, and threads take turns at uneven work. */
void offer_threads(Sketcher *sketcher);
/* Whether a unit has less work than waiting for the other threads would take. */
bool is_tiny(const Sketcher *sketcher, const Unit *unit);
/* The loop that threads share, once the stage's outer loops are fused into it. */
LoopRef task_loop(const Stage *stage);
void fuse_into_task(Builder builder, LoopList loops);
void share_task(const Sketcher *sketcher, const Stage *stage);
/* Both of those, unless the sketch has shared out blocks of rows already. */
void share_loops(const Sketcher *sketcher, LoopList loops);
/* For a copy at the root, whose loops a postprocessor chooses. */
void share_copy(const Sketcher *sketcher, Builder builder, const Stage *copy);

/* Operands on a CPU. */

static inline bool shares_packing(const Sketcher *sketcher)
{
    return sketcher->schedule->task->packing == PACKING_SHARED;
}

/* Where a tiled reduction's operands may be copied. */
typedef struct {
    LoopRef panel; /* outside the loops that reuse a vector operand */
    LoopRef task;  /* outside those that reuse a broadcast one too */
    bool reused;   /* whether there are such loops */
} CopyPlaces;

void write_operands(Sketcher *sketcher, const Stage *sum, const Plan *plan,
                    const CopyPlaces *places);
void write_constant_layouts(Sketcher *sketcher, const Stage *stage, Type widened);
void prefetch_cold_inputs(const Sketcher *sketcher);
/* What no reduction reads is read once, in its own order. */
void leave_other_constants(Sketcher *sketcher);
/* The stage that a copy of `source` for this reader is. */
const Stage *copy_for(const Sketcher *sketcher, const Stage *source, const Stage *reader);
/* For `reader`, which is `sum` or its partial sums. */
void pack_at_root(const Sketcher *sketcher, Builder builder, const Stage *source, const Stage *sum,
                  const Stage *reader);
/* For a packed constant that streams from beyond the second cache. */
void offer_prefetch(const Sketcher *sketcher, const Stage *reader, const Stage *packed);
/* For one that an outer sum reads, a fraction as fast as its inner sums read theirs. */
void prefetch_cold_scales(const Sketcher *sketcher, const Stage *packed);
/* A constant, or an inlined stage that reads nothing else. */
bool reads_only_constants(const Sketcher *sketcher, const Stage *source);

/* Extents. */

/* A stand-in for a number of rows that will be split evenly. Every tile's height up to 8 divides
 * it, so it favours none. */
enum { ANY_ROWS = 840 };
/* Products of extents stop here, so that they cannot overflow. */
enum { HUGE_EXTENT = 1 << 30 };

/* The colours of a pixel, or the coordinates of a point: so short an axis is unrolled. */
enum { LONGEST_SHORT_AXIS = 4 };

/* The stage's part of the block that the sketcher is in, or NULL. */
const BlockPart *block_part(const Sketcher *sketcher, const Stage *stage);
bool is_blocked(const Sketcher *sketcher, const Stage *stage, int axis);
/* The axis's extent within a block, if the sketcher is in one. */
int64_t axis_extent(const Sketcher *sketcher, const Stage *stage, int axis);
/* Of the axes from `first` to before `end`: whole, or within a block. */
int64_t extent_product(const Stage *stage, int first, int end);
int64_t block_product(const Sketcher *sketcher, const Stage *stage, int first, int end);
double stage_bytes(const Stage *stage);
/* The last dimension before `end` with more than one step, or -1. */
int last_axis(const Sketcher *sketcher, const Stage *stage, int end);
/* Whether an extent that comes from data depends on the axis, or is its own. */
enum { ANY_AXIS = MAX_AXES };
bool is_data_dependent(const Stage *stage, int axis);
/* Whether an extent of the reader's reduction is read from `source`. */
bool decides_extent(const Stage *reader, const Stage *source);
/* Whether the value has a test that sets one long axis of the stage against another. */
bool cuts_a_triangle(const Stage *stage, const Value *value);
