/* Stages that run inside another's reduction, a few of its steps at a time: those that feed it, as
 * A x does in A' (A x), and outputs that read the same rows, as A p does beside A' r. Each thread
 * adds its rows into a copy of the whole result. */
#include "base/integer.h"
#include "sketch/groups.h"

/* Rows that are added at a time. The result must stay in this part of the second cache. */
enum { FEWEST_ADDED_ROWS = 2, MOST_ADDED_ROWS = 8, MOST_ADDED_VECTORS = 4, PARTS_OF_CACHE = 4 };

/* The loops within a block of rows that a thread adds into its own copy of the result. */
static void write_added_rows(Sketcher *sketcher, const Unit *unit, const Plan *plan)
{
    Builder builder = sketcher->loops;
    const Stage *sum = unit->stage;
    const Stage *partial = unit->blocks->block.stage;
    int64_t lanes = stage_lanes(sketcher->schedule, sum);
    int axis = last_axis(sketcher, sum, sum->rank);
    axis = axis >= 0 && sum->axes[axis].var->extent >= lanes ? axis : sum->axis_count - 1;
    Numbers widths = doublings(lanes, MOST_ADDED_VECTORS * lanes, axis_extent(sketcher, sum, axis));
    LoopRef vector =
        sketch_split_inner(builder, axis_loop(partial, axis),
                           chosen(sketch_number_knob(builder, sum, "columns", widths)), ".in");
    sketch_reorder(builder, JOIN(axis_loops(partial, 0, sum->axis_count), LOOPS(vector)));
    if (axis < sum->rank && plan->axis == sum->axis_count - 1)
        sketch_unroll(builder, LOOPS(axis_loop(partial, plan->axis)));
    sketch_vectorize(builder, vector);
    if (axis < sum->rank) {
        LoopRef all = sketch_split_inner(builder, axis_loop(sum, axis), fixed(lanes), ".in");
        sketch_vectorize(builder, all);
    }
}

static bool suits_adding(const Sketcher *sketcher, const Stage *sum)
{
    int64_t bytes = extent_product(sum, 0, sum->rank) * type_info[sum->body->type].bytes;
    return is_plain_reduction(sum) && !sum->rate &&
           bytes <= sketcher->target->caches[1] / PARTS_OF_CACHE &&
           sum->axes[sum->rank].var->extent >=
               (int64_t)MOST_ADDED_ROWS * sketcher->target->threads &&
           !is_data_dependent(sum, ANY_AXIS) && !find_bins(sketcher->schedule, sum) &&
           extent_product(sum, 0, (int)larger(sum->rank - 1, 0)) <= LONGEST_SHORT_AXIS;
}

/* Whether the first dimension of `other` walks the rows of an input that the reduction walks. */
static bool reads_same_rows(const Sketcher *sketcher, const Stage *sum, const Stage *other)
{
    Ir *ir = sketcher->schedule->ir;
    Values own = expanded_loads(sketcher->arena, sum);
    Values loads = expanded_loads(sketcher->arena, other);
    for (int i = 0; i < own.count; i++) {
        const Value *load = find_load(&loads, own.items[i]->buffer);
        if (load && load->index_count > 1 && !load->buffer->stage->body &&
            load->indices[0] == index_var(ir, other->axes[0].var) &&
            own.items[i]->indices[0] == index_var(ir, sum->axes[sum->rank].var))
            return true;
    }
    return false;
}

/* An output that may share the outer loops of `sum`, which must then skip none of their steps. */
static Unit *find_sibling(const Sketcher *sketcher, const Stage *sum, const Units *units)
{
    const Schedule *schedule = sketcher->schedule;
    bool skips = sum->expanded->uses.traits & USES_TEST;
    for (int i = 0; i < sum->axis_count; i++)
        skips = skips || !index_is_constant(sum->axes[i].extent) || sum->axes[i].var->extent == 0;
    for (Unit *unit = units->items; unit < units->items + units->count && !skips; unit++) {
        const Stage *stage = unit->stage;
        const Stage *reader = unit->sums.count > 0 ? unit->sums.items[0] : stage;
        if (stage->role == ROLE_OUTPUT && !unit->blocks && unit->plans.count == 0 &&
            reader != sum && stage->rank > 0 && stage->companions.count == 0 &&
            stage->axes[0].extent == sum->axes[sum->rank].extent &&
            stage_readers(schedule, stage).count == 0 && !depends_on(schedule, stage, sum) &&
            !check_joinable(schedule, stage, sum).failed && !find_bins(schedule, reader) &&
            reads_same_rows(sketcher, sum, reader))
            return unit;
    }
    return NULL;
}

static void attach_sibling(const Sketcher *sketcher, Unit *sibling, const Blocks *hosts,
                           KnobRef size)
{
    Builder builder = sketcher->loops;
    const Stage *stage = sibling->stage;
    LoopRef rows = axis_loop(stage, 0);
    sketch_split_outer(builder, rows, outer_extent(fixed(sketcher->target->threads)), ".part");
    sketch_split_outer(builder, rows, chosen(size), "rows.block");
    Blocks *blocks = NEW(sketcher->arena, Blocks);
    blocks->task = blocks->block =
        sketch_split_outer(builder, rows, outer_extent(fixed(1)), "rows.once");
    Group group = find_group(sketcher, stage, 1, NULL);
    shorten_axis(sketcher->arena, blocks, &group, 0, MOST_ADDED_ROWS);
    for (int i = blocks->parts.count - 1; i > 0; i--) { /* only its own sums run inside it */
        if (!HOLDS(sibling->sums, group.members.items[i].stage))
            blocks->parts.items[i] = blocks->parts.items[--blocks->parts.count];
    }
    sibling->blocks = blocks;
    sketch_share_loops(sketcher->placements, stage, hosts->block);
}

static Blocks *write_blocks_of_sum(const Sketcher *sketcher, const Group *group, KnobRef *size)
{
    Builder builder = sketcher->loops;
    const Stage *sum = group->host;
    int axis = sum->rank;
    int64_t extent = sum->axes[axis].var->extent;
    int64_t lanes = stage_lanes(sketcher->schedule, sum);
    bool along_vectors = axis == sum->axis_count - 1 && extent_product(sum, 0, sum->rank) < lanes;
    Numbers sizes = along_vectors
                        ? doublings(USUAL_BLOCK_VECTORS * lanes, MOST_BLOCK_VECTORS * lanes, extent)
                        : doublings(FEWEST_ADDED_ROWS, MOST_ADDED_ROWS, extent);
    *size = sketch_number_knob(builder, sum, "row_block", sizes);
    LoopRef part = sketch_split_outer(builder, axis_loop(sum, axis),
                                      outer_extent(fixed(sketcher->target->threads)), ".part");
    const Stage *partial = sketch_rfactor(builder, part, true);
    Blocks *blocks = NEW(sketcher->arena, Blocks);
    blocks->block =
        sketch_split_outer(builder, axis_loop(partial, axis), chosen(*size), "rows.block");
    sketch_reorder(builder, JOIN(LOOPS(blocks->block), axis_loops(partial, 0, sum->axis_count)));
    Sketcher in_runs = *sketcher;
    in_runs.deal = (KnobRef){0};
    share_loops(&in_runs, LOOPS(same_loop(partial, part)));
    blocks->task = task_loop(partial);
    shorten_axis(sketcher->arena, blocks, group, axis, sizes.values[sizes.count - 1]);
    return blocks;
}

bool fuse_along_sum(const Sketcher *sketcher, Units *units, int at)
{
    const Unit *unit = &units->items[at];
    const Stage *sum = unit->sums.count == 1 ? unit->sums.items[0] : NULL;
    if (!sum || !suits_adding(sketcher, sum))
        return false;
    Group group = find_group(sketcher, sum, 1U << sum->rank, NULL);
    if (group.bytes == 0 && !find_sibling(sketcher, sum, units))
        return false;
    if (unit->stage != sum)
        *units = apart_from_epilogue(sketcher->arena, units, at);
    KnobRef size = {0};
    const Blocks *blocks = write_blocks_of_sum(sketcher, &group, &size);
    attach_group(sketcher, &group, blocks, units, (Builder){0});
    add_plan(sketcher, &units->items[at], (Plan){"added", write_added_rows, 1, .axis = sum->rank});
    Unit *sibling = find_sibling(sketcher, sum, units);
    if (sibling)
        attach_sibling(sketcher, sibling, blocks, size);
    return true;
}
