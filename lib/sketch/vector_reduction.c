/* Vectors along a reduction axis, with several accumulators: a few rows, each a few vectors wide.
 * Where there are too few rows for the threads, each thread sums a part. */
#include "base/integer.h"
#include "sketch/writer.h"

#include <inttypes.h>

static int64_t product_of(const Writer *writer, const Stage *stage, int first, int end)
{
    int64_t product = 1;
    for (int i = first; i < end; i++)
        product = smaller(product * smaller(axis_extent(writer, stage, i), 1 << 30), 1 << 30);
    return product;
}

/* The reduction axis to cut into one part for each thread, or -1. */
static int axis_to_factor(const Writer *writer, const Stage *sum)
{
    int threads = writer->target->threads;
    if (writer->last || threads == 1 ||
        product_of(writer, sum, 0, sum->rank) >= 2 * (int64_t)threads ||
        product_of(writer, sum, sum->rank, sum->axis_count) < 16384)
        return -1;
    int found = -1;
    for (int i = sum->axis_count - 1; i >= sum->rank; i--) {
        if (is_data_dependent(sum, i))
            return -1;
        found = sum->axes[i].var->extent >= 4 * (int64_t)threads ? i : found;
    }
    return found;
}

static const char *say_tile(Writer *writer, const Stage *sum, int axis, int rows, int outer_rows)
{
    int lanes = stage_lanes(writer->schedule, sum);
    int64_t most_rows = rows < 0 ? 1 : axis_extent(writer, sum, rows);
    int64_t most_outer = outer_rows < 0 ? 1 : axis_extent(writer, sum, outer_rows);
    int64_t most_vectors = larger(ceil_divide(sum->axes[axis].var->extent, lanes), 1);
    int64_t fewest = smaller(4, smaller(most_rows, 8) * smaller(most_vectors, 8) / 2);
    Text choices = {.arena = writer->arena};
    for (int64_t outer = 1; outer <= smaller(most_outer, 4); outer++) {
        for (int64_t count = 1; count <= smaller(most_rows, 8); count *= 2) {
            for (int64_t vectors = 1; vectors <= smaller(most_vectors, 8); vectors *= 2) {
                int64_t sums = outer * count * vectors;
                if (sums >= fewest && sums <= (outer > 1 ? writer->target->registers * 3 / 4 : 8) &&
                    (outer == 1 || vectors == 1))
                    text_add(&choices, "%s%" PRId64 " %" PRId64 " %" PRId64,
                             choices.length ? ", " : "", outer, count, vectors * lanes);
            }
        }
    }
    return say_knob(writer, sum, "tile", text_string(&choices));
}

/* A strided operand is packed first: a constant for nothing, and an input if it is read often. */
static bool is_worth_packing(const Writer *writer, const Stage *sum, const Value *load)
{
    int64_t reads = 1;
    for (int axis = 0; axis < sum->rank; axis++)
        reads = smaller(
            reads * (value_uses(load, sum->axes[axis].var) ? 1 : sum->axes[axis].var->extent),
            1 << 16);
    Role role = load->buffer->stage->role;
    return role == ROLE_CONST || (role == ROLE_INPUT && reads >= 16 && !writer->last &&
                                  !(load->uses.traits & USES_OPAQUE));
}

static void say_input_packs(Writer *writer, const Stage *sum, const char *reader, int axis)
{
    Values loads = expanded_loads(writer->arena, sum);
    for (int i = 0; i < loads.count; i++) {
        const Value *load = loads.items[i];
        const char *name = load->buffer->name;
        bool packs = load->buffer->stage->role == ROLE_INPUT &&
                     is_worth_packing(writer, sum, load) &&
                     load_walk(load, sum->axes[axis].var) == WALK_STRIDED;
        for (int j = 0; j < loads.count; j++)
            packs = packs && (j == i || loads.items[j]->buffer != load->buffer);
        if (!packs)
            continue;
        say(writer, &writer->packs, "pack %s %s -> %s.for.%s", name, reader, name, sum->name);
        say(writer, &writer->packs, "pragma %s.for.%s auto_parallel %d", name, sum->name,
            4 * writer->target->threads);
    }
}

/* One part for each thread. Runs cut from a size's bound would leave a small call to the first, so
 * there the parts take short blocks in turn, in a further loop of the reduction. */
static void say_parts(Writer *writer, const Stage *sum, int axis, Text *reduction)
{
    enum { BLOCK_TERMS = 4096 };
    const char *whole = axis_name(sum, axis);
    int threads = writer->target->threads;
    if (index_is_constant(sum->axes[axis].extent)) {
        say(writer, &writer->lines, "split %s %s outer %d -> %s.part %s", sum->name, whole, threads,
            whole, whole);
        return;
    }
    int64_t block = BLOCK_TERMS / larger(product_of(writer, sum, axis + 1, sum->axis_count), 1);
    block = smaller(larger(block, 1), ceil_divide(sum->axes[axis].var->extent, threads));
    say(writer, &writer->lines, "split %s %s %d %" PRId64 " -> %s.round %s.part %s", sum->name,
        whole, threads, block, whole, whole, whole);
    text_add(reduction, " %s.round", whole);
}

static void write_sum(Writer *writer, const Stage *sum, int axis)
{
    const char *name = sum->name;
    Text outer = {.arena = writer->arena};
    Text reduction = {.arena = writer->arena};
    Text tile = {.arena = writer->arena};
    int factored = axis_to_factor(writer, sum);
    if (factored >= 0) {
        const char *whole = axis_name(sum, factored);
        say_parts(writer, sum, factored, &reduction);
        say(writer, &writer->lines, "rfactor %s %s.part 0 -> %s.partial", name, whole, name);
        name = arena_format(writer->arena, "%s.partial", name);
        text_add(&outer, " %s.part", whole);
    }
    int rows = last_axis(writer, sum, sum->rank);
    rows = rows >= 0 && is_data_dependent(sum, rows) ? -1 : rows;
    int outer_rows =
        rows >= 0 && needs_tiling(writer->arena, sum) ? last_axis(writer, sum, rows) : -1;
    outer_rows = outer_rows >= 0 && is_data_dependent(sum, outer_rows) ? -1 : outer_rows;
    const char *knob = say_tile(writer, sum, axis, rows, outer_rows);
    for (int i = (int)larger(writer->shared_axes - 1, 0); i < sum->axis_count; i++) {
        const char *loop = axis_name(sum, i);
        if (i == rows || i == outer_rows || i == axis)
            say(writer, &writer->lines, "split %s %s %s[%d] -> %s %s.in", name, loop, knob,
                (i == rows) + (2 * (i == axis)), loop, loop);
        text_add(i < sum->rank ? &outer : &reduction, " %s", loop);
        if (i == rows || i == outer_rows)
            text_add(&tile, " %s.in", loop);
    }
    say(writer, &writer->lines, "reorder %s%s%s%s %s.in", name, text_string(&outer),
        text_string(&reduction), text_string(&tile), axis_name(sum, axis));
    if (tile.length)
        say(writer, &writer->lines, "unroll %s%s", name, text_string(&tile));
    say(writer, &writer->lines, "vectorize %s %s.in", name, axis_name(sum, axis));
    say_parallel(writer, name, text_string(&outer));
    say_input_packs(writer, sum, name, axis);
    write_constant_layouts(writer, sum, "");
}

/* The last reduction axis along which every operand is contiguous or can be packed, or -1. */
static int contiguous_axis(const Writer *writer, const Stage *sum)
{
    Values loads = expanded_loads(writer->arena, sum);
    for (int axis = sum->axis_count - 1; axis >= sum->rank; axis--) {
        bool suits = sum->axes[axis].var->extent >= 8 && !is_data_dependent(sum, axis);
        for (int i = 0; i < loads.count && suits; i++)
            suits = load_walk(loads.items[i], sum->axes[axis].var) != WALK_STRIDED ||
                    is_worth_packing(writer, sum, loads.items[i]);
        if (suits)
            return axis;
    }
    return -1;
}

void write_vector_reduction(Writer *writer, const Unit *unit, const Plan *plan)
{
    (void)plan;
    for (int i = 0; i < unit->sums.count; i++) {
        const Stage *sum = unit->sums.items[i];
        int axis = contiguous_axis(writer, sum);
        write_sum(writer, sum, axis >= 0 ? axis : sum->axis_count - 1);
        if (writer->last && sum != unit->stage)
            say(writer, &writer->placements, "compute_at %s %s rows.block", sum->name,
                writer->last->name);
    }
    if (!unit->stage->reducer)
        write_elementwise(writer, unit->stage);
}

void plan_vector_reduction(const Writer *writer, const Unit *unit, Plans *plans)
{
    if (unit->sums.count == 0)
        return;
    const Stage *sum = unit->sums.items[0];
    int axis = contiguous_axis(writer, sum);
    /* Beside a register tile with many rows and columns, it has no chance. */
    int last = last_axis(writer, sum, sum->rank);
    bool outclassed =
        plans->count > 0 && needs_tiling(writer->arena, sum) && last >= 0 &&
        axis_extent(writer, sum, last) >= 2 * (int64_t)stage_lanes(writer->schedule, sum) &&
        product_of(writer, sum, 0, last) > 16;
    if (axis >= 0 && !outclassed)
        PUSH(writer->arena, *plans, (Plan){"reduction", write_vector_reduction, .axis = axis});
}
