/* Stages without a reduction, and reductions that no other rule suits. */
#include "base/integer.h"
#include "sketch/rules.h"

/* Rows are taken together four at a time at most, so fewer than that are not worth the loops. */
enum { MOST_ROWS = 4 };
/* Vectors that a step takes. A costly function needs registers of its own for each. */
enum { MOST_VECTORS = 8, MOST_COSTLY_VECTORS = 4 };
/* With fewer rows than this for each thread, the threads share the columns too. */
enum { FEWEST_ROWS_A_THREAD = 8 };

/* The dimension whose neighbours share loads or cache lines with the last one's, or -1. */
static int neighbour_axis(const Sketcher *sketcher, const Stage *stage, int last)
{
    Values loads = expanded_loads(sketcher->arena, stage);
    for (int axis = last - 1; axis >= sketcher->blocks.axes; axis--) {
        for (int i = 0; i < loads.count && axis_extent(sketcher, stage, axis) >= MOST_ROWS; i++) {
            const Value *load = loads.items[i];
            if (load_walk(load, stage->axes[axis].var) == WALK_CONTIGUOUS &&
                load_walk(load, stage->axes[last].var) == WALK_STRIDED)
                return axis;
            if (count_loads(loads, i, load->buffer) > 0 && value_uses(load, stage->axes[axis].var))
                return axis;
        }
    }
    return -1;
}

/* How many of the last dimensions every load walks as the stage does, or not at all. */
static int flat_axes(const Sketcher *sketcher, const Stage *stage)
{
    Values loads = expanded_loads(sketcher->arena, stage);
    int count = stage->rank - sketcher->blocks.axes;
    for (int i = 0; i < loads.count; i++) {
        const Value *load = loads.items[i];
        int same = 0;
        int unused = 0;
        while (same < count && same < load->index_count &&
               load->indices[load->index_count - 1 - same] ==
                   index_var(sketcher->schedule->ir, stage->axes[stage->rank - 1 - same].var) &&
               load->buffer->stage->axes[load->index_count - 1 - same].extent ==
                   stage->axes[stage->rank - 1 - same].extent)
            same++;
        while (unused < count && !value_uses(load, stage->axes[stage->rank - 1 - unused].var))
            unused++;
        count = (int)larger(same, unused);
    }
    for (int i = 0; i < count - 1; i++) {
        if (!index_is_constant(stage->axes[stage->rank - 1 - i].extent))
            return i + 1;
    }
    return count;
}

/* Takes a few rows for each run of columns: in a loop, unrolled, or both. */
static void write_row_groups(const Sketcher *sketcher, LoopRef row, LoopList outside, LoopRef lanes)
{
    Builder builder = sketcher->loops;
    KnobChoices shapes = {0};
    for (int64_t unrolled = 1; unrolled <= MOST_ROWS; unrolled *= 2)
        add_tuple(sketcher->arena, &shapes, TUPLE(1, unrolled));
    add_tuple(sketcher->arena, &shapes, TUPLE(MOST_ROWS, MOST_ROWS));
    KnobRef shape = sketch_knob(builder, row.stage, "rows", shapes);
    LoopList parts = sketch_split(builder, row, (Split){{chosen(shape)}, {"", ".mid", ".in"}});
    sketch_reorder(builder, JOIN(outside, LOOPS(parts.items[1], parts.items[2], lanes)));
    sketch_unroll(builder, LOOPS(parts.items[2]));
}

void write_elementwise(Sketcher *sketcher, const Unit *unit, const Plan *plan)
{
    (void)plan;
    const Stage *stage = unit->stage;
    Builder builder = sketcher->loops;
    int last = last_axis(sketcher, stage, stage->rank);
    if (last < 0)
        return;
    int64_t width = stage_lanes(sketcher->schedule, stage);
    int64_t extent = axis_extent(sketcher, stage, last);
    int rows = neighbour_axis(sketcher, stage, last);
    int flat = extent % width != 0 && rows < 0 ? flat_axes(sketcher, stage) : 0;
    LoopRef columns = axis_loop(stage, last);
    if (stage->rank - flat < last) {
        last = stage->rank - flat;
        extent = block_product(sketcher, stage, last, stage->rank);
        sketch_fuse(builder, axis_loops(stage, last, stage->rank), columns.name);
    }
    int most = contents_of(sketcher->arena, stage->expanded).costly_function ? MOST_COSTLY_VECTORS
                                                                             : MOST_VECTORS;
    Numbers widths = doublings(width, most * width, extent);
    KnobRef step = sketch_number_knob(builder, stage, "columns", widths);
    LoopRef lanes = sketch_split_inner(builder, columns, chosen(step), ".in");
    LoopList outer = axis_loops(stage, first_axis(sketcher), last);
    if (rows >= 0)
        write_row_groups(sketcher, axis_loop(stage, rows), JOIN(outer, LOOPS(columns)), lanes);
    sketch_vectorize(builder, lanes);
    if (block_product(sketcher, stage, first_axis(sketcher), last) <
        (int64_t)FEWEST_ROWS_A_THREAD * sketcher->target->threads)
        add_loop(&outer, columns);
    share_loops(sketcher, outer);
}

void plan_plain(const Sketcher *sketcher, Unit *unit)
{
    if (unit->sums.count == 0) {
        add_plan(sketcher, unit, (Plan){"map", write_elementwise, .weight = 1});
    } else if (unit->plans.count == 0) {
        /* No axis is contiguous or long, so vectors are gathered along either kind. */
        const Stage *sum = unit->sums.items[0];
        int last = last_axis(sketcher, sum, sum->rank);
        if (last >= sketcher->blocks.axes && !is_data_dependent(sum, last))
            add_plan(sketcher, unit, (Plan){"tile", write_register_tile, 1, .axis = last});
        add_plan(sketcher, unit,
                 (Plan){"reduction", write_vector_reduction, 1, .axis = sum->axis_count - 1});
    }
}
