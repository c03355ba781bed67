/* Vectors along a reduction axis, with several accumulators: a few rows, each a few vectors wide.
 * Where there are too few rows for the threads, each thread sums a part. */
#include "base/integer.h"
#include "sketch/tiling.h"

/* A sum is cut among the threads only if it is long enough to repay a second phase. Each thread
 * needs two rows to do without that, or else a few steps of one axis. */
enum { SHORTEST_CUT_SUM = 16384, FEWEST_ROWS_A_THREAD = 2, FEWEST_STEPS_A_THREAD = 4 };
/* Under a size, the threads take blocks of about this many terms in turn. */
enum { BLOCK_TERMS = 4096 };
/* Four accumulators hide an addition's latency, and eight keep two units busy. Only a tile with
 * outer rows gains from more, as those share loads. */
enum { FEWEST_SUMS = 4, MOST_SUMS = 8, MOST_OUTER_ROWS = 4 };
/* Beside a register tile with more rows than this, and two vectors of columns, it has no chance. */
enum { MOST_RIVAL_ROWS = 16 };

/* The reduction axis to cut into one part for each thread, or -1. */
static int axis_to_factor(const Sketcher *sketcher, const Stage *sum)
{
    int threads = sketcher->target->threads;
    if (sketcher->blocks || threads == 1 || !is_plain_reduction(sum) ||
        block_product(sketcher, sum, 0, sum->rank) >= (int64_t)FEWEST_ROWS_A_THREAD * threads ||
        block_product(sketcher, sum, sum->rank, sum->axis_count) < SHORTEST_CUT_SUM)
        return -1;
    int found = -1;
    for (int i = sum->axis_count - 1; i >= sum->rank; i--) {
        if (is_data_dependent(sum, i))
            return -1;
        found = sum->axes[i].var->extent >= (int64_t)FEWEST_STEPS_A_THREAD * threads ? i : found;
    }
    return found;
}

static KnobRef offer_tiles(const Sketcher *sketcher, const Stage *sum, int axis, int rows,
                           int outer_rows)
{
    int lanes = stage_lanes(sketcher->schedule, sum);
    int64_t most_rows = rows < 0 ? 1 : smaller(axis_extent(sketcher, sum, rows), MOST_SUMS);
    int64_t most_outer =
        outer_rows < 0 ? 1 : smaller(axis_extent(sketcher, sum, outer_rows), MOST_OUTER_ROWS);
    int64_t most_vectors =
        smaller(larger(ceil_divide(sum->axes[axis].var->extent, lanes), 1), MOST_SUMS);
    /* The next step of a recurrence waits for a lone sum, and so for joining its accumulators. */
    int64_t fewest =
        sum->in_steps && rows < 0 ? 1 : smaller(FEWEST_SUMS, most_rows * most_vectors / 2);
    KnobChoices choices = {0};
    for (int64_t outer = 1; outer <= most_outer; outer++) {
        /* A quarter of the registers are left to the operands. */
        int64_t most = outer > 1 ? sketcher->target->registers * 3 / 4 : MOST_SUMS;
        for (int64_t count = 1; count <= most_rows; count *= 2) {
            for (int64_t vectors = 1; vectors <= (outer > 1 ? 1 : most_vectors); vectors *= 2) {
                int64_t sums = outer * count * vectors;
                if (sums >= fewest && sums <= most)
                    add_tuple(sketcher->arena, &choices, TUPLE(outer, count, vectors * lanes));
            }
        }
    }
    return sketch_knob(sketcher->loops, sum, "tile", choices);
}

static void pack_inputs(const Sketcher *sketcher, const Stage *sum, const Stage *reader, int axis)
{
    Values loads = expanded_loads(sketcher->arena, sum);
    for (int i = 0; i < loads.count; i++) {
        const Value *load = loads.items[i];
        const Stage *source = load->buffer->stage;
        bool packs = source->role == ROLE_INPUT && is_worth_packing(sketcher, sum, load) &&
                     load_walk(load, sum->axes[axis].var) == WALK_STRIDED;
        if (packs && count_loads(loads, loads.count, load->buffer) == 1)
            pack_at_root(sketcher, sketcher->packs, source, sum, reader);
    }
}

/* Returns the loop of one part for each thread. Runs cut from a size's bound would leave a small
 * call to the first, so there the parts take short blocks in turn, in a loop of `rounds`. */
static LoopRef split_parts(const Sketcher *sketcher, const Stage *sum, int axis, LoopRef *rounds)
{
    LoopRef whole = axis_loop(sum, axis);
    int threads = sketcher->target->threads;
    if (index_is_constant(sum->axes[axis].extent))
        return sketch_split_outer(sketcher->loops, whole, outer_extent(fixed(threads)), ".part");
    int64_t block =
        BLOCK_TERMS / larger(block_product(sketcher, sum, axis + 1, sum->axis_count), 1);
    block = smaller(larger(block, 1), ceil_divide(sum->axes[axis].var->extent, threads));
    LoopList parts = sketch_split(sketcher->loops, whole,
                                  (Split){{fixed(threads), fixed(block)}, {".round", ".part", ""}});
    *rounds = parts.items[0];
    return parts.items[1];
}

static int last_plain_axis(const Sketcher *sketcher, const Stage *sum, int end)
{
    int axis = last_axis(sketcher, sum, end);
    return axis >= 0 && is_data_dependent(sum, axis) ? -1 : axis;
}

static void write_sum(Sketcher *sketcher, const Stage *sum, int axis)
{
    Builder builder = sketcher->loops;
    const Stage *stage = sum;
    LoopRef part = {0};
    LoopRef rounds = {0};
    int factored = axis_to_factor(sketcher, sum);
    if (factored >= 0) {
        part = split_parts(sketcher, sum, factored, &rounds);
        stage = sketch_rfactor(builder, part, true);
    }
    int rows = last_plain_axis(sketcher, sum, sum->rank);
    int outer_rows =
        rows >= 0 && needs_tiling(sketcher->arena, sum) ? last_plain_axis(sketcher, sum, rows) : -1;
    KnobRef tile = offer_tiles(sketcher, sum, axis, rows, outer_rows);
    LoopRef own_outer = sketch_split_inner(builder, axis_loop(stage, outer_rows),
                                           chosen_part(builder, tile, TILE_OUTER_ROWS), ".in");
    LoopRef own_rows = sketch_split_inner(builder, axis_loop(stage, rows),
                                          chosen_part(builder, tile, TILE_ROWS), ".in");
    LoopRef lanes = sketch_split_inner(builder, axis_loop(stage, axis),
                                       chosen_part(builder, tile, TILE_COLUMNS), ".in");
    LoopList outer = JOIN(LOOPS(same_loop(stage, part)), axis_loops(stage, 0, sum->rank));
    sketch_reorder(builder, JOIN(outer, LOOPS(same_loop(stage, rounds)),
                                 axis_loops(stage, sum->rank, sum->axis_count),
                                 LOOPS(own_outer, own_rows, lanes)));
    sketch_unroll(builder, LOOPS(own_outer, own_rows));
    sketch_vectorize(builder, lanes);
    share_loops(sketcher, outer);
    pack_inputs(sketcher, sum, stage, axis);
    write_constant_layouts(sketcher, sum, SAME_TYPE);
}

void write_vector_reduction(Sketcher *sketcher, const Unit *unit, const Plan *plan)
{
    for (int i = 0; i < unit->sums.count; i++) {
        const Stage *sum = unit->sums.items[i];
        int axis = i == 0 ? plan->axis : contiguous_axis(sketcher, sum);
        write_sum(sketcher, sum, axis >= 0 ? axis : sum->axis_count - 1);
        if (sketcher->blocks && sum != unit->stage)
            sketch_compute_at(sketcher->placements, sum, sketcher->blocks->block);
    }
    if (!unit->stage->reducer)
        write_elementwise(sketcher, unit, plan);
}

void plan_vector_reduction(const Sketcher *sketcher, Unit *unit)
{
    if (unit->sums.count == 0)
        return;
    const Stage *sum = unit->sums.items[0];
    int last = last_axis(sketcher, sum, sum->rank);
    bool outclassed =
        unit->plans.count > 0 && needs_tiling(sketcher->arena, sum) && last >= 0 &&
        axis_extent(sketcher, sum, last) >= 2 * (int64_t)stage_lanes(sketcher->schedule, sum) &&
        block_product(sketcher, sum, 0, last) > MOST_RIVAL_ROWS;
    for (int i = 0; i < unit->vectors.count && !outclassed; i++) {
        if (unit->vectors.items[i].axis >= sum->rank)
            add_vector_plan(sketcher, unit, write_vector_reduction, unit->vectors.items[i]);
    }
}
