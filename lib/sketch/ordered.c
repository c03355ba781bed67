/* Stages whose loops must keep an order: those that read themselves or scan, and outputs that
 * change only a few places of their input, whose loops must be plain enough to skip the rest. */
#include "base/integer.h"
#include "schedule/recur.h"
#include "sketch/rules.h"

/* Vectors in a step, and in a thread's strip. Rows that go side by side hide each other's latency.
 */
enum { MOST_VECTORS = 8, WIDEST_STRIP = 32, MOST_ROWS = 4 };
/* Elements of a step that are worth sharing among threads, who must meet after each. */
enum { SMALLEST_SHARED_STEP = 4096 };
/* An update that changes no more than this part of an axis is narrow. */
enum { NARROW_PART = 4 };

/* Whether two of its tests hold an axis within a short range. */
static bool is_narrow_update(const Schedule *schedule, const Stage *stage)
{
    Values tests = stage->over ? tests_of_change(schedule->ir, stage) : (Values){0};
    for (int i = 0; i < tests.count * tests.count; i++) {
        const Value *from = tests.items[i / tests.count];
        const Value *to = tests.items[i % tests.count];
        if (from->kind != VALUE_TEST || to->kind != VALUE_TEST)
            continue;
        const Index *width = index_add(schedule->ir, from->indices[0], to->indices[0]);
        for (int axis = 0; axis < stage->rank; axis++) {
            const Var *var = stage->axes[axis].var;
            if (value_uses(from, var) && !index_uses(width, var) &&
                (!index_is_constant(width) || width->constant < var->extent / NARROW_PART))
                return true;
        }
    }
    return false;
}

uint32_t cuttable_axes(const Schedule *schedule, const Stage *stage)
{
    return is_narrow_update(schedule, stage) ? 0 : stage_free_axes(schedule->ir, stage);
}

bool keeps_its_order(const Schedule *schedule, const Stage *stage)
{
    return stage->order.count > 0 || is_narrow_update(schedule, stage);
}

typedef struct {
    LoopList free, ordered, others; /* the last are free only within a step */
} Sorted;

/* The loops of the dimensions, but for `except`. */
static Sorted sort_loops(const Sketcher *sketcher, const Stage *stage, int except)
{
    Sorted loops = {0};
    uint32_t free_axes = stage_free_axes(sketcher->schedule->ir, stage);
    for (int axis = 0; axis < stage->rank; axis++) {
        if (axis != except && !order_has(&stage->order, axis))
            add_loop(free_axes >> axis & 1 ? &loops.free : &loops.others, axis_loop(stage, axis));
    }
    for (int i = 0; i < stage->order.count; i++)
        add_loop(&loops.ordered, axis_loop(stage, stage->order.axes[i]));
    return loops;
}

static void write_update(Sketcher *sketcher, const Unit *unit, const Plan *plan)
{
    sketch_vectorize(sketcher->loops, axis_loop(unit->stage, plan->axis));
}

static void write_scan(Sketcher *sketcher, const Unit *unit, const Plan *plan)
{
    (void)plan;
    const Stage *stage = unit->stage;
    LoopList outer = {0};
    for (int i = 0; i < stage->loops.count; i++) {
        if (!stage->loops.items[i]->mark)
            add_loop(&outer, (LoopRef){stage, stage->loops.items[i]->name});
    }
    sketch_reorder(sketcher->loops, JOIN(outer, LOOPS(axis_loop(stage, stage->order.axes[0]))));
    share_loops(sketcher, outer);
    offer_streaming(sketcher, stage);
}

static int64_t steps_within(const Sketcher *sketcher, const Stage *stage)
{
    int64_t steps = 1;
    for (int axis = 0; axis < stage->rank; axis++)
        steps = smaller(steps * (order_has(&stage->order, axis)
                                     ? 1
                                     : smaller(axis_extent(sketcher, stage, axis), HUGE_EXTENT)),
                        HUGE_EXTENT);
    return steps;
}

/* Vectors along a dimension that is free at least within a step. If it is free altogether, each
 * thread takes a strip of it through all the steps. */
static void write_columns(Sketcher *sketcher, const Unit *unit, const Plan *plan)
{
    Builder builder = sketcher->loops;
    const Stage *stage = unit->stage;
    int64_t extent = axis_extent(sketcher, stage, plan->axis);
    int64_t lanes = stage_lanes(sketcher->schedule, stage);
    Sorted loops = sort_loops(sketcher, stage, plan->axis);
    LoopRef columns = axis_loop(stage, plan->axis);
    if (!sketcher->blocks && (stage_free_axes(sketcher->schedule->ir, stage) >> plan->axis & 1)) {
        int64_t share = round_up(ceil_divide(extent, sketcher->target->threads), lanes);
        Numbers widths = doublings(MOST_VECTORS * lanes, WIDEST_STRIP * lanes, share);
        add_number(&widths, share, extent);
        add_number(&widths, loops.free.count > 0 ? extent : share, extent);
        add_loop(&loops.free,
                 sketch_split_outer(builder, columns,
                                    chosen(sketch_number_knob(builder, stage, "strip", widths)),
                                    ".strip"));
    }
    KnobRef width = sketch_number_knob(builder, stage, "columns",
                                       doublings(lanes, MOST_VECTORS * lanes, extent));
    LoopRef vector = sketch_split_inner(builder, columns, chosen(width), ".in");
    add_loop(&loops.others, columns);
    sketch_reorder(builder, JOIN(loops.free, loops.ordered, loops.others,
                                 axis_loops(stage, stage->rank, stage->axis_count), LOOPS(vector)));
    sketch_vectorize(builder, vector);
    share_loops(sketcher, loops.free);
    if (loops.free.count == 0 && !sketcher->blocks &&
        steps_within(sketcher, stage) >= SMALLEST_SHARED_STEP) {
        KnobRef threads = sketch_knob(builder, stage, "threads", KEYWORDS("all", "one"));
        sketch_parallel(when(builder, threads, "all"), loops.others.items[0]);
    }
}

/* An element at a time, of a few rows side by side. A reduction has vectors of its own. */
static void write_serial(Sketcher *sketcher, const Unit *unit, const Plan *plan)
{
    (void)plan;
    Builder builder = sketcher->loops;
    const Stage *stage = unit->stage;
    Sorted loops = sort_loops(sketcher, stage, -1);
    LoopRef rows = {0};
    if (loops.free.count > 0)
        rows = sketch_split_inner(
            builder, loops.free.items[loops.free.count - 1],
            chosen(sketch_number_knob(builder, stage, "rows", doublings(1, MOST_ROWS, MOST_ROWS))),
            ".in");
    LoopRef terms = {0};
    if (stage->reducer && !is_data_dependent(stage, ANY_AXIS))
        terms = sketch_split_inner(builder, axis_loop(stage, stage->axis_count - 1),
                                   fixed(stage_lanes(sketcher->schedule, stage)), ".in");
    LoopList steps = axis_loops(stage, stage->rank, stage->axis_count);
    sketch_reorder(builder,
                   JOIN(loops.free, loops.ordered, loops.others,
                        terms.stage ? JOIN(steps, LOOPS(rows, terms)) : JOIN(LOOPS(rows), steps)));
    sketch_unroll(builder, LOOPS(rows));
    sketch_vectorize(builder, terms);
    share_loops(sketcher, loops.free);
}

/* The order runs along the rows in memory, so a few of them are transposed, computed with vectors
 * across them, and transposed back. */
static void write_turned(Sketcher *sketcher, const Unit *unit, const Plan *plan)
{
    enum { TRANSPOSED_ROWS = 4 };
    Builder builder = sketcher->loops;
    const Stage *stage = unit->stage;
    int64_t lanes = stage_lanes(sketcher->schedule, stage);
    Values loads = expanded_loads(sketcher->arena, stage);
    const Stage *local = sketch_cache_write(builder, stage);
    Sorted own = sort_loops(sketcher, local, plan->axis);
    LoopList order = JOIN(own.free, own.ordered, own.others, LOOPS(axis_loop(local, plan->axis)));
    sketch_reorder(builder, order);
    sketch_layout(builder, order);
    sketch_vectorize(builder, axis_loop(local, plan->axis));

    Sorted loops = sort_loops(sketcher, stage, plan->axis);
    KnobRef height = sketch_number_knob(
        builder, stage, "rows",
        doublings(lanes, MOST_ROWS * lanes, stage->axes[plan->axis].var->extent));
    LoopRef rows = axis_loop(stage, plan->axis);
    add_loop(&loops.free, sketch_split_outer(builder, rows, chosen(height), ".band"));
    LoopRef quad = sketch_split_inner(builder, rows, fixed(TRANSPOSED_ROWS), ".in");
    LoopRef vector = sketch_split_inner(
        builder, axis_loop(stage, last_axis(sketcher, stage, stage->rank)), fixed(lanes), ".in");
    sketch_reorder(builder,
                   JOIN(loops.free, loops.others, loops.ordered, LOOPS(rows, quad, vector)));
    sketch_unroll(builder, LOOPS(quad));
    sketch_vectorize(builder, vector);
    share_loops(sketcher, loops.free);
    sketch_compute_at(sketcher->placements, local, task_loop(stage));
    for (int i = 0; i < loads.count; i++) {
        const Stage *source = loads.items[i]->buffer->stage;
        if (source == stage || count_loads(loads, i, source->buffer) > 0 ||
            (loads.items[i]->uses.traits & USES_OPAQUE) ||
            load_walk(loads.items[i], stage->axes[plan->axis].var) != WALK_STRIDED)
            continue;
        const Stage *copy = copy_for(sketcher, source, stage);
        sketch_copy(sketcher->packs, READER_ORDER, source, local, SAME_TYPE, copy);
        sketch_compute_at(sketcher->packs, copy, task_loop(stage));
    }
}

void plan_ordered(const Sketcher *sketcher, Unit *unit)
{
    const Stage *stage = unit->stage;
    int last = last_axis(sketcher, stage, stage->rank);
    if (stage_scans(stage) || !stage->order.count) {
        add_plan(sketcher, unit,
                 stage->order.count ? (Plan){"scan", write_scan, .weight = 1}
                                    : (Plan){"update", write_update, 1, .axis = last});
        return;
    }
    if (last >= 0 && !order_has(&stage->order, last) && !is_data_dependent(stage, ANY_AXIS)) {
        add_plan(sketcher, unit, (Plan){"columns", write_columns, 1, .axis = last});
        if (axis_extent(sketcher, stage, last) >= stage_lanes(sketcher->schedule, stage))
            return;
    }
    add_plan(sketcher, unit, (Plan){"serial", write_serial, .weight = 0.5});
    uint32_t free_axes = stage_free_axes(sketcher->schedule->ir, stage);
    for (int axis = last - 1; axis >= 0 && !stage->reducer && !sketcher->blocks && !stage->over;
         axis--) {
        if (axis < MAX_AXES && (free_axes >> axis & 1) && order_has(&stage->order, last) &&
            2 * stage->axes[axis].var->extent >= stage_lanes(sketcher->schedule, stage)) {
            add_plan(sketcher, unit, (Plan){"turned", write_turned, 1, .axis = axis});
            return;
        }
    }
}
