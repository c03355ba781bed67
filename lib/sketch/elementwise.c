/* Stages without a reduction, and reductions that no other rule suits. */
#include "base/integer.h"
#include "sketch/writer.h"

#include <inttypes.h>

/* The dimension whose neighbours share loads or cache lines with the last one's, or -1. */
static int neighbour_axis(const Writer *writer, const Stage *stage, int last)
{
    Values loads = expanded_loads(writer->arena, stage);
    for (int axis = last - 1; axis >= writer->shared_axes; axis--) {
        for (int i = 0; i < loads.count && axis_extent(writer, stage, axis) >= 4; i++) {
            const Value *load = loads.items[i];
            if (load_walk(load, stage->axes[axis].var) == WALK_CONTIGUOUS &&
                load_walk(load, stage->axes[last].var) == WALK_STRIDED)
                return axis;
            for (int j = 0; j < i; j++) {
                if (loads.items[j]->buffer == load->buffer &&
                    value_uses(load, stage->axes[axis].var))
                    return axis;
            }
        }
    }
    return -1;
}

/* How many of the last dimensions every load walks as the stage does, or not at all. */
static int flat_axes(const Writer *writer, const Stage *stage)
{
    Values loads = expanded_loads(writer->arena, stage);
    int count = stage->rank - writer->shared_axes;
    for (int i = 0; i < loads.count; i++) {
        const Value *load = loads.items[i];
        int same = 0;
        int unused = 0;
        while (same < count && same < load->index_count &&
               load->indices[load->index_count - 1 - same] ==
                   index_var(writer->schedule->ir, stage->axes[stage->rank - 1 - same].var) &&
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

void write_elementwise(Writer *writer, const Stage *stage)
{
    const char *name = stage->name;
    int last = last_axis(writer, stage, stage->rank);
    if (last < 0)
        return;
    int64_t lanes = stage_lanes(writer->schedule, stage);
    int64_t extent = axis_extent(writer, stage, last);
    int rows = neighbour_axis(writer, stage, last);
    int flat = extent % lanes != 0 && rows < 0 ? flat_axes(writer, stage) : 0;
    const char *columns = axis_name(stage, last);
    if (stage->rank - flat < last) {
        Text fused = {.arena = writer->arena};
        last = stage->rank - flat;
        extent = 1;
        for (int axis = last; axis < stage->rank; axis++) {
            text_add(&fused, " %s", axis_name(stage, axis));
            extent *= axis_extent(writer, stage, axis);
        }
        say(writer, &writer->lines, "fuse %s%s -> %s", name, text_string(&fused), columns);
    }
    Text outer = {.arena = writer->arena};
    int64_t steps = 1;
    for (int axis = (int)larger(writer->shared_axes - 1, 0); axis < last; axis++) {
        text_add(&outer, " %s", axis_name(stage, axis));
        steps *= axis_extent(writer, stage, axis);
    }
    Numbers widths = {0};
    for (int64_t vectors = 1; vectors <= (has_costly_function(stage->expanded) ? 4 : 8);
         vectors *= 2)
        add_number(&widths, vectors * lanes, extent);
    say(writer, &writer->lines, "split %s %s %s -> %s %s.in", name, columns,
        say_knob(writer, stage, "columns", numbers_text(writer->arena, &widths)), columns, columns);
    if (rows >= 0) {
        const char *row = axis_name(stage, rows);
        const char *knob = say_knob(writer, stage, "rows", "1 1, 1 2, 1 4, 4 4");
        say(writer, &writer->lines, "split %s %s %s -> %s %s.mid %s.in", name, row, knob, row, row,
            row);
        say(writer, &writer->lines, "reorder %s%s %s %s.mid %s.in %s.in", name, text_string(&outer),
            columns, row, row, columns);
        say(writer, &writer->lines, "unroll %s %s.in", name, row);
    }
    say(writer, &writer->lines, "vectorize %s %s.in", name, columns);
    if (steps < 8 * (int64_t)writer->target->threads)
        text_add(&outer, " %s", columns);
    say_parallel(writer, name, text_string(&outer));
}

static void write_unit(Writer *writer, const Unit *unit, const Plan *plan)
{
    (void)plan;
    write_elementwise(writer, unit->stage);
}

void plan_plain(const Writer *writer, const Unit *unit, Plans *plans)
{
    if (unit->sums.count == 0) {
        PUSH(writer->arena, *plans, (Plan){.name = "map", .write = write_unit});
    } else if (plans->count == 0) {
        /* No axis is contiguous or long, so vectors are gathered along either kind. */
        const Stage *sum = unit->sums.items[0];
        int last = last_axis(writer, sum, sum->rank);
        if (last >= writer->shared_axes && !is_data_dependent(sum, last))
            PUSH(writer->arena, *plans,
                 (Plan){.name = "tile", .write = write_register_tile, .axis = last});
        PUSH(writer->arena, *plans, (Plan){.name = "reduction", .write = write_vector_reduction});
    }
}
