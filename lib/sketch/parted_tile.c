/* A long sum with a small result, such as one token's attention over a cache. Its few tiles would
 * share out unevenly, so each thread takes all of them through a part of the sum:
 *
 *     task (part)  tiles  the reduction  rows  columns
 */
#include "sketch/tiling.h"

/* The result, in vectors for each thread. */
enum { LARGEST_RESULT = 64 };
/* A shorter sum does not repay a second phase. */
enum { SHORTEST_SUM = 256, BLOCK_STEPS = 32 };

static void write_parted_tile(Sketcher *sketcher, const Unit *unit, const Plan *plan)
{
    Builder builder = sketcher->loops;
    const Stage *sum = unit->sums.items[0];
    Tiling tiling = find_tiling(sketcher, sum, plan->axis);
    LoopRef rounds = {0};
    LoopRef part = split_parts(sketcher, sum, sum->rank, BLOCK_STEPS, &rounds);
    const Stage *partial = sketch_rfactor(builder, part, true);
    const TileShape shape = {1, tiling.rows < 0 ? 1 : tiling.extents[tiling.rows],
                             tiling.extents[tiling.columns], .group = 1};
    KnobRef tile = offer_register_tiles(sketcher, sum, shape);
    LoopRef rows = sketch_split_inner(builder, axis_loop(partial, tiling.rows),
                                      chosen_part(builder, tile, TILE_ROWS), ".in");
    LoopRef columns = sketch_split_inner(builder, axis_loop(partial, tiling.columns),
                                         chosen_part(builder, tile, TILE_COLUMNS), ".in");
    LoopList task = LOOPS(same_loop(partial, part));
    sketch_reorder(builder, JOIN(task, axis_loops(partial, 0, sum->rank),
                                 LOOPS(same_loop(partial, rounds), axis_loop(partial, sum->rank),
                                       rows, columns)));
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
