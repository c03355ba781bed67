/* A stage that reads a tensor across its rows. Either its reads or its writes would be scattered,
 * so a block fetches a tile along the tensor's rows and reads it back along its own. */
#include "sketch/gpu.h"

/* A side of 8 f32 fills a sector of memory. */
enum { SHORTEST_SIDE = 8 };
/* A tile has one or two warps' width of rows, of which each thread takes this many at most. */
enum { TILE_ROWS = 32, MOST_OWN_ROWS = 16, MOST_ROW_THREADS = 16 };

/* Against the plain map's 0.5, whose reads or writes are scattered. */
static const double TURN_WEIGHT = 2;

/* The dimension along which the load is contiguous, if that is not `column`; else -1. */
static int crossing_axis(const Stage *stage, const Value *load, int column)
{
    if (column < 0 || stage->axes[column].var->extent < SHORTEST_SIDE ||
        (load->uses.traits & (USES_COMPOUND | USES_OPAQUE | USES_CHECK)) ||
        load_walk(load, stage->axes[column].var) != WALK_STRIDED)
        return -1;
    int axis = column - 1;
    while (axis >= 0 && (stage->axes[axis].var->extent < SHORTEST_SIDE ||
                         load_walk(load, stage->axes[axis].var) != WALK_CONTIGUOUS))
        axis--;
    return axis;
}

/* Rows of an odd length spread a column over all the banks. */
static void write_copy(const Sketcher *sketcher, const Value *load, LoopRef block, int column)
{
    Builder builder = sketcher->loops;
    const Stage *stage = block.stage;
    const Stage *source = load->buffer->stage;
    const Stage *copy =
        derived_stage(builder, source, arena_format(sketcher->arena, "shared.%s", stage->name));
    int across = 0;
    while (!index_uses(load->indices[across], stage->axes[column].var))
        across++;
    sketch_shared_copy(builder, source, block, SAME_TYPE, copy);
    sketch_storage_align(builder, axis_loop(copy, across), 2, 1);
    sketch_pragma(builder, copy, "auto_fetch", fixed(1));
    sketch_pragma(builder, copy, "auto_unroll_max_step", fixed(MOST_OWN_ROWS));
}

static void write_turn(Sketcher *sketcher, const Unit *unit, const Plan *plan)
{
    Builder builder = sketcher->loops;
    const Stage *stage = unit->stage;
    const Value *load = plan->details;
    KnobChoices shapes = {0};
    for (int64_t rows = TILE_ROWS; rows <= 2 * (int64_t)TILE_ROWS; rows *= 2) {
        for (int64_t own = rows / MOST_ROW_THREADS; own <= MOST_OWN_ROWS; own *= 2)
            add_tuple(sketcher->arena, &shapes, TUPLE(own, rows / own));
    }
    KnobRef shape = sketch_knob(builder, stage, "turn", shapes);
    const Split split = {{chosen_part(builder, shape, 0), chosen_part(builder, shape, 1)},
                         {"", "row.own", "row.thread"}};
    LoopList rows =
        sketch_split(builder, axis_loop(stage, crossing_axis(stage, load, plan->axis)), split);
    LoopRef column = sketch_split_inner(builder, axis_loop(stage, plan->axis),
                                        fixed(sketcher->target->gpu.warp_size), "column.thread");
    LoopList axes = axis_loops(stage, 0, stage->rank);
    sketch_reorder(builder, JOIN(axes, LOOPS(rows.items[2], column, rows.items[1])));
    LoopRef block = sketch_fuse(builder, axes, "block.all");
    sketch_bind(builder, block, BLOCK_X);
    sketch_bind(builder, rows.items[2], THREAD_Y);
    sketch_bind(builder, column, THREAD_X);
    sketch_unroll(builder, LOOPS(rows.items[1]));
    write_copy(sketcher, load, block, plan->axis);
}

void plan_turn(const Sketcher *sketcher, Unit *unit)
{
    const Stage *stage = unit->stage;
    const Value *load = unit->sums.count == 0 ? largest_load(sketcher->arena, stage) : NULL;
    int column = last_axis(sketcher, stage, stage->rank);
    Values loads = expanded_loads(sketcher->arena, stage);
    if (load && crossing_axis(stage, load, column) >= 0 &&
        count_loads(loads, loads.count, load->buffer) == 1)
        add_plan(sketcher, unit, (Plan){"turn", write_turn, TURN_WEIGHT, column, .details = load});
}
