/* Stages without a reduction, and reductions that no other rule suits. */
#include "base/integer.h"
#include "sketch/rules.h"

/* Rows are taken together four at a time at most, so fewer than that are not worth the loops. */
enum { MOST_ROWS = 4 };
/* Vectors that a step takes. A costly function needs registers of its own for each. */
enum { MOST_VECTORS = 8, MOST_COSTLY_VECTORS = 4 };
/* In a step's code. LLVM takes a tenth of a second over so many. */
enum { MOST_NODES = 2400 };
/* With fewer rows than this for each thread, the threads share the columns too. */
enum { FEWEST_ROWS_A_THREAD = 8 };

/* Bytes. Shuffles transpose within this many, and a tile should fill whole lines of the cache. */
enum { TRANSPOSED_BYTES = 16, MOST_TRANSPOSED_LINES = 4 };
/* Of the last cache. A smaller output would gain too little by going round it. */
enum { SMALLEST_STREAMED_PART = 8 };
/* Elements that a step takes, where each is looked up alone. */
enum { SCALAR_STEPS = 8 };

static bool is_short(const Sketcher *sketcher, const Stage *stage, int axis, int64_t longest)
{
    return index_is_constant(stage->axes[axis].extent) && !is_blocked(sketcher, stage, axis) &&
           stage->axes[axis].var->extent <= longest;
}

int vector_axis(const Sketcher *sketcher, const Stage *stage)
{
    int last = last_axis(sketcher, stage, stage->rank);
    int before = last_axis(sketcher, stage, last);
    int64_t lanes = stage_lanes(sketcher->schedule, stage);
    bool channels = before >= 0 && axis_extent(sketcher, stage, before) >= lanes &&
                    is_short(sketcher, stage, last, smaller(lanes - 1, MOST_CHANNELS));
    return channels ? before : last;
}

static bool is_transposed(const Value *load, const Stage *stage, int axis, int columns)
{
    return load_walk(load, stage->axes[axis].var) == WALK_CONTIGUOUS &&
           load_walk(load, stage->axes[columns].var) == WALK_STRIDED;
}

/* The dimension whose neighbours share loads or cache lines with the vectors' one, or -1. */
static int neighbour_axis(const Sketcher *sketcher, const Stage *stage, int columns)
{
    Values loads = stage_loads(sketcher->arena, stage, stage->expanded);
    for (int axis = columns - 1; axis >= 0; axis--) {
        const Var *var = stage->axes[axis].var;
        for (int i = 0; i < loads.count && axis_extent(sketcher, stage, axis) >= MOST_ROWS; i++) {
            const Value *load = loads.items[i];
            const Value *first = find_load(&loads, load->buffer);
            bool shifted = false;
            for (int j = 0; j < load->index_count; j++)
                shifted |=
                    load->indices[j] != first->indices[j] && index_uses(load->indices[j], var);
            if (shifted || is_transposed(load, stage, axis, columns))
                return axis;
        }
    }
    return -1;
}

/* Scratch has rows of whole vectors, unless they are very short, and strides may leave gaps. */
static bool is_padded(const Sketcher *sketcher, const Stage *stage)
{
    const Stage *whole = stage->view.whole ? stage->view.whole : stage;
    int64_t bytes = whole->axes[whole->rank - 1].var->extent * type_info[whole->buffer->type].bytes;
    return whole->strides[0] ||
           (whole->buffer->tensor < 0 && 2 * bytes > sketcher->target->vector_bytes);
}

/* How many of the last dimensions every load walks as the stage does, or not at all. The outermost
 * of them may be shifted or clamped, as a stencil's pixels are over their channels. */
static int flat_axes(const Sketcher *sketcher, const Stage *stage)
{
    Ir *ir = sketcher->schedule->ir;
    Values loads = stage_loads(sketcher->arena, stage, stage->expanded);
    int count = is_padded(sketcher, stage) ? 1 : stage->rank;
    for (int i = 0; i < loads.count; i++) {
        const Value *load = loads.items[i];
        const Stage *source = load->buffer->stage;
        int same = 0;
        int unused = 0;
        for (bool whole = true; whole && same < count && same < load->index_count;) {
            const StageAxis *own = &stage->axes[stage->rank - 1 - same];
            int dimension = load->index_count - 1 - same;
            if (!moves_evenly(load->indices[dimension], own->var))
                break;
            whole = load->indices[dimension] == index_var(ir, own->var) &&
                    source->axes[dimension].extent == own->extent && !is_padded(sketcher, source);
            same++;
        }
        while (unused < count && !value_uses(load, stage->axes[stage->rank - 1 - unused].var))
            unused++;
        count = (int)larger(same, unused);
    }
    Values nodes = nodes_in(sketcher->arena, stage->expanded);
    for (int i = 0; i < count - 1; i++) {
        int axis = stage->rank - 1 - i;
        bool tested = false;
        for (int j = 0; j < nodes.count; j++)
            tested |= nodes.items[j]->kind == VALUE_TEST &&
                      value_uses(nodes.items[j], stage->axes[axis].var);
        if (tested || !is_short(sketcher, stage, axis, INT64_MAX))
            return i + 1;
    }
    return count;
}

/* Whether a short dimension's steps have work in common, which unrolling it shares. */
static bool shares_work(const Sketcher *sketcher, const Stage *stage, int axis, int columns)
{
    Values loads = stage_loads(sketcher->arena, stage, stage->expanded);
    bool shares = false;
    for (int i = 0; i < loads.count; i++)
        shares |= !value_uses(loads.items[i], stage->axes[axis].var) &&
                  value_uses(loads.items[i], stage->axes[columns].var);
    return shares && is_short(sketcher, stage, axis, LONGEST_SHORT_AXIS);
}

/* The most bytes in an element that is transposed, or 0 if there is none. */
static int transposed_bytes(const Sketcher *sketcher, const Stage *stage, int rows, int columns)
{
    Values loads = expanded_loads(sketcher->arena, stage);
    int bytes = 0;
    for (int i = 0; i < loads.count; i++) {
        if (is_transposed(loads.items[i], stage, rows, columns))
            bytes = (int)larger(bytes, type_info[loads.items[i]->type].bytes);
    }
    return bytes;
}

/* Takes a few rows for each run of columns: in a loop, unrolled, or both. Returns those loops. */
static LoopList write_row_groups(const Sketcher *sketcher, const Stage *stage, int rows,
                                 int columns)
{
    Builder builder = sketcher->loops;
    LoopRef row = axis_loop(stage, rows);
    const Blocks *blocks = sketcher->blocks;
    if (blocks && blocks->tile.name) {
        LoopRef tile = sketch_split_inner(builder, row,
                                          chosen_part(builder, blocks->tile, PIPELINE_ROWS), ".in");
        sketch_unroll(builder, LOOPS(tile));
        return LOOPS(tile);
    }
    KnobChoices shapes = {0};
    int bytes = transposed_bytes(sketcher, stage, rows, columns);
    for (int64_t unrolled = 1; unrolled <= MOST_ROWS && bytes == 0; unrolled *= 2)
        add_tuple(sketcher->arena, &shapes, TUPLE(1, unrolled));
    for (int64_t lines = 1; lines <= MOST_TRANSPOSED_LINES && bytes > 0; lines *= 2)
        add_tuple(sketcher->arena, &shapes,
                  TUPLE(lines * LINE_BYTES / TRANSPOSED_BYTES, TRANSPOSED_BYTES / bytes));
    KnobRef shape = sketch_knob(builder, stage, "rows", shapes);
    LoopList parts = sketch_split(builder, row, (Split){{chosen(shape)}, {"", ".mid", ".in"}});
    sketch_unroll(builder, LOOPS(parts.items[2]));
    return LOOPS(parts.items[1], parts.items[2]);
}

static Amount offer_columns(const Sketcher *sketcher, const Stage *stage, int64_t extent,
                            int64_t copies)
{
    int64_t width = stage_lanes(sketcher->schedule, stage);
    const Blocks *blocks = sketcher->blocks;
    if (blocks && blocks->tile.name)
        return (Amount){width, .knob = knob_part(sketcher->loops, blocks->tile, PIPELINE_VECTORS)};
    int64_t most = contents_of(sketcher->arena, stage->expanded).costly_function
                       ? MOST_COSTLY_VECTORS
                       : MOST_VECTORS;
    most = larger(smaller(most, MOST_NODES / larger(copies * stage->expanded->size, 1)), 1);
    return chosen(sketch_number_knob(sketcher->loops, stage, "columns",
                                     doublings(width, most * width, extent)));
}

/* It then need not be read in before it is written. */
void offer_streaming(const Sketcher *sketcher, const Stage *stage)
{
    int64_t bytes = (int64_t)stage_bytes(stage);
    int64_t all = workload_bytes(sketcher->schedule->task->workload, NULL, false);
    int64_t cache = larger(sketcher->target->caches[1], sketcher->target->caches[2]);
    if (stage->buffer->tensor < 0 || stage->over || all < cache / 2 ||
        bytes < cache / SMALLEST_STREAMED_PART)
        return;
    KnobRef stores = sketch_knob(sketcher->loops, stage, "stores", KEYWORDS("cached", "streamed"));
    Builder streamed = when(sketcher->loops, stores, "streamed");
    sketch_stream(streamed, stage);
    for (int i = 0; i < stage->companions.count; i++)
        sketch_stream(streamed, stage->companions.items[i]);
}

void write_elementwise(Sketcher *sketcher, const Unit *unit, const Plan *plan)
{
    const Stage *stage = unit->stage;
    Builder builder = sketcher->loops;
    int last = vector_axis(sketcher, stage);
    if (last < 0)
        return;
    int64_t extent = axis_extent(sketcher, stage, last);
    int rows = neighbour_axis(sketcher, stage, last);
    bool interleaved = last < last_axis(sketcher, stage, stage->rank);
    bool fills = !interleaved && extent % stage_lanes(sketcher->schedule, stage) == 0;
    int flat = fills ? stage->rank : stage->rank - flat_axes(sketcher, stage);
    flat = (int)larger(flat, rows >= 0 || sketcher->blocks ? last : 0);
    LoopRef columns = axis_loop(stage, last);
    LoopList inner = axis_loops(stage, last + 1, stage->rank);
    int64_t copies = block_product(sketcher, stage, last + 1, stage->rank);
    if (flat < last + interleaved) {
        last = flat;
        extent = block_product(sketcher, stage, last, stage->rank);
        sketch_fuse(builder, axis_loops(stage, last, stage->rank), columns.name);
        inner.count = 0;
        copies = 1;
    }
    LoopList outer = {0};
    for (int axis = 0; axis < last; axis++) {
        bool unrolled = axis != rows && shares_work(sketcher, stage, axis, last);
        add_loop(unrolled ? &inner : &outer, axis_loop(stage, axis));
        copies *= unrolled ? larger(stage->axes[axis].var->extent, 1) : 1;
    }
    bool scalar = plan->write == write_elementwise && plan->axis < 0;
    Amount step =
        scalar ? fixed(SCALAR_STEPS)
               : offer_columns(sketcher, stage, extent, copies * (rows >= 0 ? MOST_ROWS : 1));
    LoopRef lanes = sketch_split_inner(builder, columns, step, ".in");
    LoopList group = rows >= 0 ? write_row_groups(sketcher, stage, rows, last) : (LoopList){0};
    if (group.count + inner.count > 0)
        sketch_reorder(builder, JOIN(outer, LOOPS(columns), group, inner, LOOPS(lanes)));
    sketch_unroll(builder, JOIN(inner, LOOPS(scalar ? lanes : (LoopRef){0})));
    sketch_vectorize(builder, scalar ? (LoopRef){0} : lanes);
    if (block_product(sketcher, stage, 0, last) <
        (int64_t)FEWEST_ROWS_A_THREAD * sketcher->target->threads)
        add_loop(&outer, columns);
    share_loops(sketcher, outer);
    if (!scalar)
        offer_streaming(sketcher, stage);
}

/* Many cores gather no faster than they load one element at a time. */
static bool looks_up(const Sketcher *sketcher, const Stage *stage)
{
    Values loads = expanded_loads(sketcher->arena, stage);
    int axis = vector_axis(sketcher, stage);
    for (int i = 0; i < loads.count && axis >= 0; i++) {
        for (int j = 0; j < loads.items[i]->index_count; j++) {
            const Index *index = loads.items[i]->indices[j];
            if (touches_memory(index->uses) && index_uses(index, stage->axes[axis].var))
                return true;
        }
    }
    return false;
}

static void write_scalar_sums(Sketcher *sketcher, const Unit *unit, const Plan *plan)
{
    (void)plan;
    const Stage *host = unit->stage;
    int last = host->rank - 1;
    for (int i = 0; i < unit->sums.count; i++) {
        const Stage *sum = unit->sums.items[i];
        KnobRef count = sketch_number_knob(sketcher->loops, sum, "unroll", NUMBERS(1, 2, 4));
        sketch_unroll(sketcher->loops,
                      LOOPS(sketch_split_inner(sketcher->loops, axis_loop(sum, sum->axis_count - 1),
                                               chosen(count), ".in")));
        if (sum != host && last >= 0)
            sketch_compute_at(sketcher->placements, sum,
                              sketcher->blocks ? axis_loop(host, last) : task_loop(host));
    }
    share_loops(sketcher, axis_loops(host, 0, host->rank));
}

void plan_plain(const Sketcher *sketcher, Unit *unit)
{
    if (unit->sums.count == 0) {
        add_plan(sketcher, unit, (Plan){"map", write_elementwise, .weight = 1});
        if (looks_up(sketcher, unit->stage))
            add_plan(sketcher, unit, (Plan){"lookup", write_elementwise, 1, .axis = -1});
    } else if (unit->plans.count == 0) {
        /* No axis is contiguous or long, so vectors are gathered along either kind. */
        const Stage *sum = unit->sums.items[0];
        int last = last_axis(sketcher, sum, sum->rank);
        if (last >= 0 && !is_blocked(sketcher, sum, last) && !is_data_dependent(sum, last))
            add_plan(sketcher, unit, (Plan){"tile", write_register_tile, 1, .axis = last});
        add_plan(sketcher, unit,
                 (Plan){"reduction", write_vector_reduction, 1, .axis = sum->axis_count - 1});
        if (is_data_dependent(sum, sum->axis_count - 1))
            add_plan(sketcher, unit, (Plan){"scalar", write_scalar_sums, .weight = 2});
    }
}
