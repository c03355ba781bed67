/* What the GPU's rules ask about a reduction's loads. */
#include "base/integer.h"
#include "sketch/gpu.h"

#include <math.h>

/* A tile's vectors are of whole registers, and one load moves four of those. */
enum { MOST_TILE_LANES = 4 };

Box unit_box(void)
{
    Box box;
    for (int axis = 0; axis < MAX_AXES; axis++)
        box.sizes[axis] = 1;
    return box;
}

Box whole_box(const Stage *stage)
{
    Box box = unit_box();
    for (int axis = 0; axis < stage->axis_count; axis++)
        box.sizes[axis] = larger(stage->axes[axis].var->extent, 1);
    return box;
}

double box_volume(const Box *box, int first, int end)
{
    double volume = 1;
    for (int axis = first; axis < end; axis++)
        volume *= (double)box->sizes[axis];
    return volume;
}

double count_points(const Stage *stage, int first, int end)
{
    Box whole = whole_box(stage);
    return box_volume(&whole, first, end);
}

static int64_t term_span(const Stage *stage, const Term *term, const Box *box)
{
    if (term->kind == TERM_VAR) {
        for (int axis = 0; axis < stage->axis_count; axis++) {
            if (stage->axes[axis].var == term->var)
                return smaller(box->sizes[axis], HUGE_EXTENT);
        }
        return 1;
    }
    if (term->kind == TERM_OPAQUE)
        return HUGE_EXTENT;
    int64_t span = index_span(stage, term->left, box);
    if (term->right)
        return larger(span, index_span(stage, term->right, box));
    return term->kind == TERM_DIV ? ceil_divide(span, term->divisor) : smaller(span, term->divisor);
}

int64_t index_span(const Stage *stage, const Index *index, const Box *box)
{
    double span = 1;
    for (const Part *part = index->parts; part < index->parts + index->count; part++)
        span += fabs((double)part->coefficient) * (double)(term_span(stage, part->term, box) - 1);
    return span < (double)HUGE_EXTENT ? (int64_t)span : HUGE_EXTENT;
}

double load_span(const Stage *stage, const Value *load, const Box *box)
{
    double elements = 1;
    for (int i = 0; i < load->index_count; i++)
        elements *= (double)smaller(index_span(stage, load->indices[i], box),
                                    larger(load->buffer->stage->axes[i].var->extent, 1));
    return elements;
}

const Value *largest_load(Arena *arena, const Stage *stage)
{
    Values loads = expanded_loads(arena, stage);
    Box whole = whole_box(stage);
    const Value *largest = NULL;
    for (int i = 0; i < loads.count; i++) {
        if (!largest ||
            load_span(stage, loads.items[i], &whole) > load_span(stage, largest, &whole))
            largest = loads.items[i];
    }
    return largest;
}

double sum_reuse(Arena *arena, const Stage *sum)
{
    const Value *largest = largest_load(arena, sum);
    Box whole = whole_box(sum);
    return box_volume(&whole, 0, sum->axis_count) / (largest ? load_span(sum, largest, &whole) : 1);
}

bool reduces_along_memory(Arena *arena, const Stage *sum)
{
    int axis = sum->axis_count - 1;
    while (axis > sum->rank && sum->axes[axis].var->extent <= 1)
        axis--;
    const Value *largest = largest_load(arena, sum);
    Walk walk = largest ? load_walk(largest, sum->axes[axis].var) : WALK_NONE;
    return walk == WALK_CONTIGUOUS ||
           (walk == WALK_GROUPED &&
            index_uses(largest->indices[largest->index_count - 1], sum->axes[axis].var));
}

static bool uses_reduction(const Stage *sum, const Index *index)
{
    for (int axis = sum->rank; axis < sum->axis_count; axis++) {
        if (sum->axes[axis].var->extent > 1 && index_uses(index, sum->axes[axis].var))
            return true;
    }
    return false;
}

/* Whether a few steps along the axis meet what steps of the reduction read. */
static bool load_slides(const Stage *sum, const Value *load, int axis)
{
    Box window = whole_box(sum);
    for (int i = 0; i < sum->rank; i++)
        window.sizes[i] = 1;
    for (int i = 0; i < load->index_count; i++) {
        int64_t stride = 0;
        if (uses_reduction(sum, load->indices[i]) &&
            index_stride(load->indices[i], sum->axes[axis].var, &stride) && stride != 0 &&
            fabs((double)stride) < (double)index_span(sum, load->indices[i], &window))
            return true;
    }
    return false;
}

/* Whether the block's threads share the load's elements, or would each read a line of their own. */
static bool gains_from_staging(const Sketcher *sketcher, const Stage *sum, const Value *load)
{
    bool moves = false;
    for (int i = 0; i < load->index_count; i++)
        moves = moves || uses_reduction(sum, load->indices[i]);
    int column = last_axis(sketcher, sum, sum->rank);
    bool gains = column >= 0 && load_walk(load, sum->axes[column].var) != WALK_CONTIGUOUS;
    for (int axis = 0; axis < sum->rank; axis++)
        gains = gains || (sum->axes[axis].var->extent > 1 &&
                          (!value_uses(load, sum->axes[axis].var) || load_slides(sum, load, axis)));
    return moves && gains;
}

/* About the width of a stencil's window. */
enum { FARTHEST_NEIGHBOUR = 8 };

/* A copy holds one box around all of a tensor's loads, which is small only if they stay close. */
static bool lies_near_other_loads(Ir *ir, const Values *loads, const Value *load)
{
    for (int i = 0; i < loads->count; i++) {
        const Value *other = loads->items[i];
        for (int j = 0; other->buffer == load->buffer && j < load->index_count; j++) {
            const Index *gap = index_subtract(ir, other->indices[j], load->indices[j]);
            if (!index_is_constant(gap) || fabs((double)gap->constant) > FARTHEST_NEIGHBOUR)
                return false;
        }
    }
    return true;
}

static bool is_stageable(const Sketcher *sketcher, const Stage *sum, const Values *loads,
                         const Value *load)
{
    const Stage *source = load->buffer->stage;
    bool checks = source->place == PLACE_INLINE && (source->expanded->uses.traits & USES_CHECK);
    return !checks && !(load->uses.traits & (USES_OPAQUE | USES_CHECK)) &&
           lies_near_other_loads(sketcher->schedule->ir, loads, load) &&
           gains_from_staging(sketcher, sum, load);
}

static void add_operands(const Sketcher *sketcher, const Stage *sum, BlockTiling *tiling)
{
    Values loads = loads_in(sketcher->arena, sum->body);
    for (int i = 0; i < loads.count; i++) {
        const Value *load = loads.items[i];
        Operand operand = {sum, load, is_stageable(sketcher, sum, &loads, load),
                           load->buffer->type};
        if (operand.staged && count_loads(loads, i, load->buffer) > 0)
            continue;
        if (type_info[operand.type].bytes < REGISTER_BYTES)
            operand.type = type_info[operand.type].is_float ? TYPE_F32 : TYPE_I32;
        for (int axis = 0; axis < sum->rank; axis++)
            tiling->reused[axis] |= !value_uses(load, sum->axes[axis].var);
        PUSH(sketcher->arena, tiling->operands, operand);
    }
}

int unit_lanes(const Sketcher *sketcher, const Unit *unit)
{
    int64_t lanes = stage_lanes(sketcher->schedule, unit->stage);
    for (int i = 0; i < unit->sums.count; i++)
        lanes = smaller(lanes, stage_lanes(sketcher->schedule, unit->sums.items[i]));
    return (int)lanes;
}

BlockTiling find_block_tiling(const Sketcher *sketcher, const Unit *unit, bool shared)
{
    const Stage *sum = unit->sums.items[0];
    BlockTiling tiling = {sketcher, unit, .shared = shared,
                          .column = (int)larger(last_axis(sketcher, sum, sum->rank), 0),
                          .lanes = (int)smaller(unit_lanes(sketcher, unit), MOST_TILE_LANES)};
    for (int i = 0; i < unit->sums.count; i++)
        add_operands(sketcher, unit->sums.items[i], &tiling);
    Values loads = stage_loads(sketcher->arena, sum, sum->body);
    for (int axis = 0; axis < sum->rank; axis++) {
        for (int i = 0; i < loads.count; i++)
            tiling.sliding[axis] |= load_slides(sum, loads.items[i], axis);
        tiling.reused[axis] |= tiling.sliding[axis];
    }
    tiling.tiled[tiling.column] = true;
    int count = 1;
    for (int any = 0; any < 2; any++) { /* the others only help to fill a block */
        for (int axis = tiling.column - 1; axis >= 0 && count < MOST_TILED - any; axis--) {
            if (tiling.tiled[axis] || sum->axes[axis].var->extent <= 1 ||
                !(any || tiling.reused[axis]))
                continue;
            tiling.tiled[axis] = true;
            count++;
        }
    }
    return tiling;
}

SumTraits find_traits(const Sketcher *sketcher, const Unit *unit)
{
    SumTraits traits = {.outputs = count_outputs(unit->stage)};
    for (int i = 0; i < unit->sums.count && !unit->joined; i++) {
        const Stage *sum = unit->sums.items[i];
        if (is_data_dependent(sum, ANY_AXIS))
            return (SumTraits){0};
        if (count_steps(sum) <= traits.steps)
            continue;
        traits.steps = count_steps(sum);
        traits.reuse = sum_reuse(sketcher->arena, sum);
        traits.along_memory = reduces_along_memory(sketcher->arena, sum);
        traits.tileable = traits.outputs > 1 &&
                          (traits.reuse >= SOME_REUSE || needs_tiling(sketcher->arena, sum));
    }
    return traits;
}
