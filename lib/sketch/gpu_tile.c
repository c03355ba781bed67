/* Ansor's tiling for a GPU, SSSRRSRS. The unit's stage has the first three levels, bound to
 * blocks, virtual threads and threads. Each thread computes its own outputs of every sum, whose
 * loops are the other five: sliding dimensions at the outer spatial level, the rest at the inner.
 */
#include "base/integer.h"
#include "sketch/gpu.h"

#include <math.h>

/* Steps of a reduction that are unrolled: of a deep axis, and of short ones, which stay whole. */
enum { UNROLLED_DEPTH = 16, UNROLLED_WINDOW = 27 };
/* Steps between two fetches: so many repay a barrier, and the most are limited by shared memory
 * or, without it, by registers. */
enum { SHALLOWEST_ROUND = 4, FEWEST_ROUND_STEPS = 8, DEEPEST_ROUND = 64, DEEPEST_DIRECT_ROUND = 8 };
/* Of a copy's size: double buffers, and a tenth for padding. */
static const double SHARED_ROOM = 2.2;
/* A tile in shared memory gains weight with its reuse, unless the sum is too short to repay the
 * barriers. One without suits only some reuse, where neighbouring threads read side by side. */
static const double FULL_WEIGHT_REUSE = 4, SHORT_SUM_WEIGHT = 0.3, UNSUITED_WEIGHT = 0.05;

enum { LEVEL_BLOCK, LEVEL_VIRTUAL, LEVEL_THREAD, LEVEL_OWN, LEVELS };

/* For each dimension, the extents of its levels within a block. */
static KnobChoices tile_shapes(Arena *arena, const BlockTiling *tiling)
{
    KnobChoices choices = {0};
    for (int i = 0; i < tiling->tiles.count; i++) {
        const BlockTile *tile = &tiling->tiles.items[i];
        int64_t sizes[MAX_AXES * LEVEL_OWN];
        int count = 0;
        for (int axis = 0; axis < tiling->unit->stage->rank; axis++) {
            int64_t virtual = virtual_threads(tiling, tile, axis);
            sizes[count++] = virtual;
            sizes[count++] = tile->threads.sizes[axis];
            sizes[count++] = tile->outputs.sizes[axis] / virtual;
        }
        add_tuple(arena, &choices, sizes, count);
    }
    return choices;
}

/* Into levels, by the parts of the knob that belong to its `number`th split. */
static LoopList split_levels(Builder builder, LoopRef loop, KnobRef knob, int number, int factors)
{
    Split split = {0};
    for (int i = 0; i < factors; i++)
        split.factors[i] = chosen(knob_part(builder, knob, (number * factors) + i));
    return sketch_split(builder, loop, split);
}

static LoopRef bind_level(Builder builder, LoopList level, const char *name, Thread thread)
{
    LoopRef fused = sketch_fuse(builder, level, name);
    sketch_bind(builder, fused, thread);
    return fused;
}

/* A dimension that is not tiled lies whole among the blocks. Returns the loop of the threads. */
static LoopRef write_block_levels(const Sketcher *sketcher, const BlockTiling *tiling)
{
    Builder builder = sketcher->loops;
    const Stage *host = tiling->unit->stage;
    KnobRef shape = sketch_knob(builder, host, "tile", tile_shapes(sketcher->arena, tiling));
    LoopList levels[LEVELS] = {0};
    for (int axis = 0; axis < host->rank; axis++) {
        LoopRef loop = axis_loop(host, axis);
        add_parts(levels, tiling->tiled[axis] ? split_levels(builder, loop, shape, axis, LEVELS - 1)
                                              : LOOPS(loop));
    }
    sketch_reorder(builder, join_loops(levels, LEVELS));
    bind_level(builder, levels[LEVEL_BLOCK], "block.all", BLOCK_X);
    bind_level(builder, levels[LEVEL_VIRTUAL], "virtual.all", THREAD_VIRTUAL);
    LoopRef thread = bind_level(builder, levels[LEVEL_THREAD], "thread.all", THREAD_X);
    LoopList rows = levels[LEVEL_OWN];
    LoopRef column = rows.items[--rows.count];
    sketch_unroll(builder, rows);
    sketch_vectorize(builder, column);
    return thread;
}

/* For each axis of the reduction, its rolled and its unrolled steps between two fetches. */
static void add_round(Arena *arena, KnobChoices *choices, const Stage *sum, const Box *steps)
{
    int64_t sizes[2 * MAX_AXES];
    int first = COUNT(sizes);
    int64_t unrolled = 1;
    for (int axis = sum->axis_count - 1; axis >= sum->rank; axis--) {
        int64_t size = steps->sizes[axis];
        int64_t inner = size;
        if (size * unrolled > UNROLLED_WINDOW)
            inner = common_divisor(size, larger(UNROLLED_DEPTH / unrolled, 1));
        unrolled *= inner;
        sizes[--first] = inner;
        sizes[--first] = size / inner;
    }
    add_tuple(arena, choices, sizes + first, COUNT(sizes) - first);
}

/* Whether shared memory has room for a third of the tiles. */
static bool often_fits(const BlockTiling *tiling, const Stage *sum, const Box *steps)
{
    double room =
        tiling->sketcher->target->gpu.block_shared_bytes / SHARED_ROOM / tiling->unit->sums.count;
    int fitting = 0;
    for (int i = 0; i < tiling->tiles.count; i++)
        fitting += staged_bytes(tiling, &tiling->tiles.items[i], sum, steps) <= room;
    return 3 * fitting >= tiling->tiles.count;
}

static KnobChoices round_choices(Arena *arena, const BlockTiling *tiling, const Stage *sum)
{
    KnobChoices choices = {0};
    Box smallest = unit_box();
    int64_t deepest = tiling->shared ? DEEPEST_ROUND : DEEPEST_DIRECT_ROUND;
    for (int windows = 0; windows <= sum->axis_count - sum->rank; windows++) {
        for (int64_t depth = SHALLOWEST_ROUND; depth <= deepest; depth *= 2) {
            Box steps = reduction_tile(sum, depth, windows);
            double volume = box_volume(&steps, sum->rank, sum->axis_count);
            if (box_volume(&smallest, sum->rank, sum->axis_count) == 1)
                smallest = steps;
            if ((volume >= FEWEST_ROUND_STEPS || 2 * volume >= count_steps(sum)) &&
                often_fits(tiling, sum, &steps))
                add_round(arena, &choices, sum, &steps);
        }
    }
    if (choices.count == 0)
        add_round(arena, &choices, sum, &smallest);
    return choices;
}

/* `written` is `sum`, or the stage that took over its loops. Returns the loop of its rounds. */
static LoopRef write_thread_levels(const Sketcher *sketcher, const BlockTiling *tiling,
                                   const Stage *sum, const Stage *written)
{
    Builder builder = sketcher->loops;
    KnobRef knob = sketch_knob(builder, sum, "steps", round_choices(sketcher->arena, tiling, sum));
    LoopList steps[3] = {0};
    for (int axis = sum->rank; axis < sum->axis_count; axis++)
        add_parts(steps,
                  split_levels(builder, axis_loop(written, axis), knob, axis - sum->rank, 2));
    LoopList sliding = {0};
    LoopList others = {0};
    for (int axis = 0; axis < sum->rank; axis++) {
        if (axis != tiling->column)
            add_loop(tiling->sliding[axis] ? &sliding : &others, axis_loop(written, axis));
    }
    LoopList unrolled = JOIN(sliding, steps[2], others);
    LoopRef column = axis_loop(written, tiling->column);
    sketch_reorder(builder, JOIN(steps[0], steps[1], unrolled, LOOPS(column)));
    LoopRef round = sketch_fuse(builder, steps[0], "round.all");
    sketch_unroll(builder, unrolled);
    sketch_vectorize(builder, column);
    return round;
}

static bool runs_along_outputs(const Stage *sum, const Index *index)
{
    for (int axis = 0; axis < sum->rank; axis++) {
        int64_t stride = 0;
        if (sum->axes[axis].var->extent > 1 && index_stride(index, sum->axes[axis].var, &stride) &&
            stride != 0)
            return true;
    }
    return false;
}

/* A thread reads a run of elements along its outputs. If that is not the copy's last dimension,
 * the copy may be turned so that it is. Either way, rows that are an odd number of vectors long
 * spread over all the banks. */
static void write_layout(Builder builder, const BlockTiling *tiling, const Operand *operand,
                         const Stage *copy, int lanes)
{
    const Value *load = operand->load;
    int last = copy->rank - 1;
    int run = last;
    while (run >= 0 && !runs_along_outputs(operand->sum, load->indices[run]))
        run--;
    if (run < 0 || run == last)
        return;
    if (!index_uses(load->indices[run], operand->sum->axes[tiling->column].var)) {
        KnobRef layout = sketch_knob(builder, copy, "layout", KEYWORDS("straight", "turned"));
        sketch_storage_align(when(builder, layout, "straight"), axis_loop(copy, last - 1),
                             2 * lanes, lanes);
        builder = when(builder, layout, "turned");
    }
    sketch_layout(builder, JOIN(axis_loops(copy, 0, run), axis_loops(copy, run + 1, copy->rank),
                                LOOPS(axis_loop(copy, run))));
    sketch_storage_align(builder, axis_loop(copy, last), 2 * lanes, lanes);
}

/* Neighbouring threads take neighbouring vectors of the source, whatever the copy's layout. */
static void write_cooperation(const Sketcher *sketcher, const BlockTiling *tiling,
                              const Stage *copy, int width)
{
    Builder builder = sketcher->loops;
    const Stage *host = tiling->unit->stage;
    LoopList tiled = {0};
    for (int axis = 0; axis < host->rank; axis++) {
        if (tiling->tiled[axis])
            add_loop(&tiled, axis_loop(host, axis));
    }
    int last = copy->rank - 1;
    LoopRef lanes = sketch_split_inner(builder, axis_loop(copy, last),
                                       offer_vector(sketcher, copy, last, width), "fetch.lanes");
    LoopRef all = sketch_fuse(builder, axis_loops(copy, 0, copy->rank), "fetch.all");
    LoopList parts = sketch_follow_fused_split(builder, all, LEVEL_THREAD - LEVEL_VIRTUAL, tiled,
                                               "fetch.step", "fetch.thread");
    sketch_bind(builder, parts.items[1], THREAD_X);
    sketch_unroll(builder, LOOPS(parts.items[0]));
    sketch_vectorize(builder, lanes);
}

/* A tensor that several sums read has a copy for each. */
static const Stage *shared_copy(const Sketcher *sketcher, const Operand *operand)
{
    const Stage *source = operand->load->buffer->stage;
    int readers = 0;
    for (int i = 0; i < sketcher->schedule->stages.count; i++) {
        const Stage *stage = sketcher->schedule->stages.items[i];
        readers += stage->reducer && stage_reads(sketcher->arena, stage, stage->body, source);
    }
    const Stage *copy = derived_stage(sketcher->loops, source, "shared");
    return readers > 1 ? derived_stage(sketcher->loops, copy, operand->sum->name) : copy;
}

/* The copies of the operands of `sum`, fetched in each step of the loop `round`. */
static void write_fetches(const Sketcher *sketcher, const BlockTiling *tiling, const Stage *sum,
                          LoopRef round)
{
    Builder builder = sketcher->loops;
    KnobRef buffers = {0};
    for (int i = 0; i < tiling->operands.count; i++) {
        const Operand *operand = &tiling->operands.items[i];
        if (operand->sum != sum || !operand->staged)
            continue;
        const Stage *source = operand->load->buffer->stage;
        const Stage *copy = shared_copy(sketcher, operand);
        int lanes = sketcher->target->vector_bytes / type_info[operand->type].bytes;
        if (source->body)
            lanes = (int)smaller(lanes, stage_lanes(sketcher->schedule, source));
        sketch_shared_copy(builder, source, round, operand->type, copy);
        write_layout(builder, tiling, operand, copy, lanes);
        write_cooperation(sketcher, tiling, copy, lanes);
        if (!buffers.name)
            buffers = sketch_knob(builder, sum, "buffers", KEYWORDS("single", "double"));
        sketch_double_buffer(when(builder, buffers, "double"), copy);
    }
}

static void write_tile(Sketcher *sketcher, const Unit *unit, const Plan *plan)
{
    Builder builder = sketcher->loops;
    const BlockTiling *tiling = plan->details;
    const Stage *host = unit->stage;
    const Stage *local = host->reducer ? sketch_cache_write(builder, host) : NULL;
    LoopRef thread = write_block_levels(sketcher, tiling);
    /* Left alone, the driver may take so many registers that no second block fits. */
    KnobRef resident = sketch_knob(builder, host, "resident", KEYWORDS("any", "2"));
    sketch_pragma(unless(builder, resident, "any"), host, "resident_blocks", chosen(resident));
    for (int i = 0; i < unit->sums.count; i++) {
        const Stage *sum = unit->sums.items[i];
        const Stage *written = local ? local : sum;
        sketch_compute_at(builder, written, thread);
        LoopRef round = write_thread_levels(sketcher, tiling, sum, written);
        if (tiling->shared)
            write_fetches(sketcher, tiling, sum, round);
    }
}

static void plan_tile(const Sketcher *sketcher, Unit *unit, bool shared, double weight)
{
    BlockTiling *tiling = NEW(sketcher->arena, BlockTiling);
    *tiling = find_block_tiling(sketcher, unit, shared);
    bool stages = false;
    for (int i = 0; i < tiling->operands.count; i++)
        stages = stages || tiling->operands.items[i].staged;
    if (stages || !shared)
        tiling->tiles = best_block_tiles(tiling);
    if (tiling->tiles.count > 0)
        add_plan(sketcher, unit,
                 (Plan){shared ? "tile" : "direct", write_tile, weight, .details = tiling});
}

void plan_block_tiles(const Sketcher *sketcher, Unit *unit)
{
    SumTraits traits = find_traits(sketcher, unit);
    bool repays = traits.steps > LONG_SUM || traits.reuse >= HEAVY_REUSE;
    if (traits.tileable)
        plan_tile(sketcher, unit, true,
                  repays ? fmin(traits.reuse / FULL_WEIGHT_REUSE, 1) : SHORT_SUM_WEIGHT);
    bool suits = traits.reuse < HEAVY_REUSE && !traits.along_memory;
    if (traits.tileable && traits.reuse >= SOME_REUSE)
        plan_tile(sketcher, unit, false, suits ? 1 : UNSUITED_WEIGHT);
}
