/* A long sum with a small result, such as one token's attention over a cache. Its few tiles would
 * share out unevenly, so the sum is cut into parts, which a second stage adds up:
 *
 *     task (tiles of rows, parts)  panels  the reduction  rows  columns
 */
#include "base/integer.h"
#include "sketch/tiling.h"

/* The result, in vectors for each thread. */
enum { LARGEST_RESULT = 64 };
/* A shorter sum does not repay a second phase. */
enum { SHORTEST_SUM = 256 };
/* Of a part. A longer sum than so many of those has longer ones. */
enum { PART_STEPS = 128, MOST_SUM_PARTS = 64 };

static void write_parted_tile(Sketcher *sketcher, const Unit *unit, const Plan *plan)
{
    Builder builder = sketcher->loops;
    const Stage *sum = unit->sums.items[0];
    Tiling tiling = find_tiling(sketcher, sum, plan->axis);
    int64_t steps = PART_STEPS * ceil_divide(sum->axes[sum->rank].var->extent,
                                             (int64_t)PART_STEPS * MOST_SUM_PARTS);
    LoopRef part = sketch_split_outer(builder, axis_loop(sum, sum->rank), fixed(steps), ".part");
    const Stage *partial = sketch_rfactor(builder, part, true);
    const TileShape shape = {1, tiling.rows < 0 ? 1 : tiling.extents[tiling.rows],
                             tiling.extents[tiling.columns], .group = 1};
    KnobRef tile = offer_register_tiles(sketcher, sum, shape);
    LoopRef rows = sketch_split_inner(builder, axis_loop(partial, tiling.rows),
                                      chosen_part(builder, tile, TILE_ROWS), ".in");
    LoopRef columns = sketch_split_inner(builder, axis_loop(partial, tiling.columns),
                                         chosen_part(builder, tile, TILE_COLUMNS), ".in");
    LoopList task = JOIN(axis_loops(partial, 0, plan->axis), LOOPS(same_loop(partial, part)));
    sketch_reorder(builder, JOIN(task, LOOPS(axis_loop(partial, plan->axis),
                                             axis_loop(partial, sum->rank), rows, columns)));
    sketch_unroll(builder, LOOPS(rows));
    sketch_vectorize(builder, columns);
    share_loops(sketcher, task);
    Sketcher alone = *sketcher;
    alone.serial = true;
    sketch_vectorize(builder, sketch_split_inner(builder, axis_loop(sum, plan->axis),
                                                 chosen_part(builder, tile, TILE_COLUMNS), ".in"));
    if (unit->stage != sum)
        write_elementwise(&alone, unit, plan);
}

void plan_parted_tile(const Sketcher *sketcher, Unit *unit)
{
    const Stage *sum = unit->sums.count == 1 ? unit->sums.items[0] : NULL;
    int threads = sketcher->target->threads;
    if (!sum || sketcher->blocks || unit->serial || threads == 1 || !is_plain_reduction(sum) ||
        sum->axis_count != sum->rank + 1 || is_data_dependent(sum, ANY_AXIS) ||
        sum->axes[sum->rank].var->extent < SHORTEST_SUM ||
        extent_product(sum, 0, sum->rank) >
            (int64_t)LARGEST_RESULT * threads * stage_lanes(sketcher->schedule, sum))
        return;
    for (int i = 0; i < unit->vectors.count; i++) {
        Vectors vectors = unit->vectors.items[i];
        if (vectors.axis == sum->rank - 1 && !vectors.dot &&
            !find_tiling(sketcher, sum, vectors.axis).constant_vectors)
            add_plan(sketcher, unit, (Plan){"parts", write_parted_tile, 1, .axis = vectors.axis});
    }
}
