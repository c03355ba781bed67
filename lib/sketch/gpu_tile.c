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

enum { LEVEL_BLOCK, LEVEL_VIRTUAL, LEVEL_THREAD, LEVEL_OWN, LEVELS };

typedef struct {
    BlockTiling tiling;
    BlockTiles tiles;
} TilePlan;

/* For each dimension, the extents of its levels within a block. */
static KnobChoices tile_shapes(Arena *arena, const TilePlan *plan)
{
    KnobChoices choices = {0};
    for (int i = 0; i < plan->tiles.count; i++) {
        const BlockTile *tile = &plan->tiles.items[i];
        int64_t sizes[MAX_AXES * LEVEL_OWN];
        int count = 0;
        for (int axis = 0; axis < plan->tiling.unit->stage->rank; axis++) {
            int64_t virtual = virtual_threads(&plan->tiling, tile, axis);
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
static LoopRef write_block_levels(const Sketcher *sketcher, const TilePlan *plan)
{
    Builder builder = sketcher->loops;
    const Stage *host = plan->tiling.unit->stage;
    KnobRef shape = sketch_knob(builder, host, "tile", tile_shapes(sketcher->arena, plan));
    LoopList levels[LEVELS] = {0};
    for (int axis = 0; axis < host->rank; axis++) {
        LoopRef loop = axis_loop(host, axis);
        add_parts(levels, plan->tiling.tiled[axis]
                              ? split_levels(builder, loop, shape, axis, LEVELS - 1)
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
static bool often_fits(const TilePlan *plan, const Stage *sum, const Box *steps)
{
    const BlockTiling *tiling = &plan->tiling;
    double room =
        tiling->sketcher->target->gpu.block_shared_bytes / SHARED_ROOM / tiling->unit->sums.count;
    int fitting = 0;
    for (int i = 0; i < plan->tiles.count; i++)
        fitting += staged_bytes(tiling, &plan->tiles.items[i], sum, steps) <= room;
    return 3 * fitting >= plan->tiles.count;
}

static KnobChoices round_choices(Arena *arena, const TilePlan *plan, const Stage *sum)
{
    KnobChoices choices = {0};
    Box smallest = unit_box();
    int64_t deepest = plan->tiling.shared ? DEEPEST_ROUND : DEEPEST_DIRECT_ROUND;
    for (int windows = 0; windows <= sum->axis_count - sum->rank; windows++) {
        for (int64_t depth = SHALLOWEST_ROUND; depth <= deepest; depth *= 2) {
            Box steps = reduction_tile(sum, depth, windows);
            double volume = box_volume(&steps, sum->rank, sum->axis_count);
            if (box_volume(&smallest, sum->rank, sum->axis_count) == 1)
                smallest = steps;
            if ((volume >= FEWEST_ROUND_STEPS || 2 * volume >= count_steps(sum)) &&
                often_fits(plan, sum, &steps))
                add_round(arena, &choices, sum, &steps);
        }
    }
    if (choices.count == 0)
        add_round(arena, &choices, sum, &smallest);
    return choices;
}

/* `written` is `sum`, or the stage that took over its loops. Returns the loop of its rounds. */
static LoopRef write_thread_levels(const Sketcher *sketcher, const TilePlan *plan, const Stage *sum,
                                   const Stage *written)
{
    Builder builder = sketcher->loops;
    KnobRef knob = sketch_knob(builder, sum, "steps", round_choices(sketcher->arena, plan, sum));
    LoopList steps[3] = {0};
    for (int axis = sum->rank; axis < sum->axis_count; axis++)
        add_parts(steps,
                  split_levels(builder, axis_loop(written, axis), knob, axis - sum->rank, 2));
    LoopList sliding = {0};
    LoopList others = {0};
    for (int axis = 0; axis < sum->rank; axis++) {
        if (axis != plan->tiling.column)
            add_loop(plan->tiling.sliding[axis] ? &sliding : &others, axis_loop(written, axis));
    }
    LoopList unrolled = JOIN(sliding, steps[2], others);
    LoopRef column = axis_loop(written, plan->tiling.column);
    sketch_reorder(builder, JOIN(steps[0], steps[1], unrolled, LOOPS(column)));
    LoopRef round = sketch_fuse(builder, steps[0], "round.all");
    sketch_unroll(builder, unrolled);
    sketch_vectorize(builder, column);
    return round;
}

static void write_tile(Sketcher *sketcher, const Unit *unit, const Plan *plan)
{
    Builder builder = sketcher->loops;
    const TilePlan *tiles = plan->details;
    const Stage *host = unit->stage;
    const Stage *local = host->reducer ? sketch_cache_write(builder, host) : NULL;
    LoopRef thread = write_block_levels(sketcher, tiles);
    /* Left alone, the driver may take so many registers that no second block fits. */
    KnobRef resident = sketch_knob(builder, host, "resident", KEYWORDS("any", "2"));
    sketch_pragma(unless(builder, resident, "any"), host, "resident_blocks", chosen(resident));
    for (int i = 0; i < unit->sums.count; i++) {
        const Stage *sum = unit->sums.items[i];
        const Stage *written = local ? local : sum;
        sketch_compute_at(builder, written, thread);
        LoopRef round = write_thread_levels(sketcher, tiles, sum, written);
        if (tiles->tiling.shared)
            write_fetches(sketcher, &tiles->tiling, sum, round);
    }
}

static void plan_tile(const Sketcher *sketcher, const Unit *unit, bool shared, double weight,
                      Plans *plans)
{
    TilePlan *plan = NEW(sketcher->arena, TilePlan);
    plan->tiling = find_block_tiling(sketcher, unit, shared);
    bool stages = false;
    for (int i = 0; i < plan->tiling.operands.count; i++)
        stages = stages || plan->tiling.operands.items[i].staged;
    if (stages || !shared)
        plan->tiles = best_block_tiles(&plan->tiling);
    if (plan->tiles.count > 0)
        add_plan(sketcher, plans,
                 (Plan){shared ? "tile" : "direct", write_tile, weight, .details = plan});
}

/* Its weight grows with the reuse, unless the sum is too short to repay the barriers. */
void plan_shared_tile(const Sketcher *sketcher, const Unit *unit, Plans *plans)
{
    SumTraits traits = find_traits(sketcher, unit);
    bool repays = traits.steps > LONG_SUM || traits.reuse >= HEAVY_REUSE;
    if (traits.tileable)
        plan_tile(sketcher, unit, true, repays ? fmin(traits.reuse / 4, 1) : 0.3, plans);
}

/* It is the best bet only where there is some reuse, and neighbouring threads read side by side. */
void plan_direct_tile(const Sketcher *sketcher, const Unit *unit, Plans *plans)
{
    SumTraits traits = find_traits(sketcher, unit);
    bool suits = traits.reuse < HEAVY_REUSE && !traits.along_memory;
    if (traits.tileable && traits.reuse >= SOME_REUSE)
        plan_tile(sketcher, unit, false, suits ? 1 : 0.05, plans);
}
