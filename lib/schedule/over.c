/* An output that may lie in the memory of an input. Elements that it defines as the input's own
 * need no store, and whoever might read an element after it was overwritten reads a copy. */
#include "schedule/recur.h"

/* Where `value` is other than the input's `own` element. */
static const Value *where_it_differs(Ir *ir, const Value *value, const Value *own)
{
    if (value->kind != VALUE_SELECT)
        return value_bool(ir, value != own);
    const Value *condition = value->operands[0];
    const Value *chosen = where_it_differs(ir, value->operands[1], own);
    const Value *other = where_it_differs(ir, value->operands[2], own);
    if (value_is_false(other))
        return value_apply(ir, OP_BOTH, condition, chosen);
    if (value_is_false(chosen))
        return value_apply(ir, OP_BOTH, value_apply(ir, OP_NOT, condition, NULL), other);
    return value_select(ir, condition, chosen, other);
}

static const Value *where_it_changes(Ir *ir, const Stage *stage)
{
    return stage->over && !stage->reducer
               ? where_it_differs(ir, stage->expanded,
                                  stage_element(ir, stage, stage->over->buffer))
               : value_bool(ir, true);
}

/* Whether it may be evaluated at any point of the call, to the same value. */
static bool is_steady(Ir *ir, const Value *value)
{
    Values loads = {0};
    collect_loads(ir->arena, value, &loads);
    bool steady = !(value->uses.traits & USES_CHECK);
    for (int i = 0; i < loads.count && steady; i++) {
        const Value *load = loads.items[i];
        const Stage *source = load->buffer->stage;
        steady = !source->body && !source->earlier && !source->recur && !load->buffer->may_alias;
        for (int d = 0; d < load->index_count && steady; d++)
            steady = load->indices[d]->range.low >= 0 &&
                     load->indices[d]->range.high < source->axes[d].extent->range.low;
    }
    return steady;
}

/* A comparison of an index with a number from the data, as tests that a loop's range can take. */
static const Value *as_tests(Ir *ir, const Value *condition)
{
    if (value_applies(condition, OP_NOT) && value_applies(condition->operands[0], OP_NE))
        condition = value_apply(ir, OP_EQ, condition->operands[0]->operands[0],
                                condition->operands[0]->operands[1]);
    if (condition->kind != VALUE_APPLY || condition->op < OP_LT || condition->op > OP_EQ ||
        condition->operands[0]->type != TYPE_I64)
        return condition;
    const Index *sides[] = {value_as_index(ir, condition->operands[0]),
                            value_as_index(ir, condition->operands[1])};
    int data = touches_memory(sides[1]->uses);
    Range plain = sides[!data]->range;
    if (!range_is_overflow_safe(plain))
        return condition;
    sides[data] = index_min(ir, index_max(ir, sides[data], index_constant(ir, plain.low - 1)),
                            index_constant(ir, plain.high + 1));
    return value_apply(ir, condition->op, value_index(ir, sides[0]), value_index(ir, sides[1]));
}

static Values steady_tests(Ir *ir, const Value *condition)
{
    Values parts = {0};
    Values tests = {0};
    collect_conjuncts(ir->arena, condition, &parts);
    for (int i = 0; i < parts.count; i++) {
        if (is_steady(ir, parts.items[i]))
            collect_conjuncts(ir->arena, as_tests(ir, parts.items[i]), &tests);
    }
    return tests;
}

bool keeps_elements(Ir *ir, const Stage *stage)
{
    return !value_is_true(where_it_changes(ir, stage));
}

Values tests_of_change(Ir *ir, const Stage *stage)
{
    return steady_tests(ir, where_it_changes(ir, stage));
}

void bind_changes(Ir *ir, Nest *nest, const Rewrite *binding)
{
    const Value *changes = where_it_changes(ir, nest->stage);
    if (value_is_true(changes))
        return;
    Nest in_place = *nest;
    in_place.guards = nest->guards_in_place;
    nest->changes = rewrite_value(binding, changes);
    Values tests = steady_tests(ir, nest->changes);
    for (int i = 0; i < tests.count; i++)
        nest_add_guard(ir, &in_place, tests.items[i], GUARD_REGION, -1);
    nest->guards_in_place = in_place.guards;
}

/* Whether all that the stage reads of `input`, itself or through attached stages, lies at its own
 * place along `axis`, in that `dimension` of the input. */
static bool stays_in_place(const Schedule *schedule, const Stage *stage, int axis,
                           const Stage *input, int dimension)
{
    Ir *ir = schedule->ir;
    const Index *own = index_var(ir, stage->axes[axis].var);
    Values loads = stage_loads(ir->arena, stage, stage->expanded);
    for (int i = 0; i < loads.count; i++) {
        const Value *load = loads.items[i];
        const Stage *source = load->buffer->stage;
        bool stays = source == input ? load->indices[dimension] == own
                                     : source == stage || source->place != PLACE_AT ||
                                           !depends_on(schedule, source, input);
        for (int d = 0; d < load->index_count && !stays && source != input; d++)
            stays = load->indices[d] == own && !order_has(&source->order, d) &&
                    (stage_free_axes(ir, source) >> d & 1) &&
                    stays_in_place(schedule, source, d, input, dimension);
        if (!stays)
            return false;
    }
    return true;
}

/* Whether each step of the loop that `guest` is attached to reads only what that step overwrites.
 */
static bool reads_own_tile(const Schedule *schedule, const Stage *output, const Stage *input,
                           const Stage *guest)
{
    while (guest->host != output)
        guest = guest->host;
    uint32_t axes = 0;
    for (int i = 0; i <= loop_position(output, guest->at); i++)
        axes |= output->loops.items[i]->extent > 1 ? output->loops.items[i]->axes : 0;
    for (int axis = 0; axis < output->axis_count; axis++) {
        if ((axes >> axis & 1) && output->axes[axis].var->extent > 1 &&
            (axis >= output->rank || !stays_in_place(schedule, output, axis, input, axis)))
            return false;
    }
    return true;
}

static bool reads_in_time(const Schedule *schedule, const Stage *output, const Stage *input,
                          const Nest *reader)
{
    if (!reader || !find_load(&reader->loads, input->buffer))
        return true;
    const Stage *root = stage_root(reader->stage);
    if (!output->nest || root->nest->recur != output->nest->recur ||
        (reader->body->uses.traits & USES_CHECK && reader->host))
        return false;
    if (root != output)
        return stage_position(schedule, root) < stage_position(schedule, output);
    if (reader->stage != output)
        return reads_own_tile(schedule, output, input, reader->stage);
    const Value *own = value_load(schedule->ir, input->buffer, reader->element, output->rank);
    for (int i = 0; i < reader->loads.count; i++) {
        const Value *load = reader->loads.items[i];
        if (load->buffer == own->buffer && (load != own || output->reducer))
            return false;
    }
    return true;
}

void infer_old_reads(const Schedule *schedule)
{
    for (int i = 0; i < schedule->stages.count; i++) {
        const Stage *output = schedule->stages.items[i];
        for (int j = 0; j < schedule->stages.count && output->over; j++) {
            Nest *reader = schedule->stages.items[j]->nest;
            if (!reads_in_time(schedule, output, output->over, reader))
                reader->reads_old |= (TensorSet)1 << output->over->buffer->tensor;
        }
    }
}

void infer_replacing(const Schedule *schedule)
{
    for (int i = 0; i < schedule->stages.count; i++) {
        const Stage *before = schedule->stages.items[i];
        Folding *folding =
            before->view.whole && !before->body ? &before->view.whole->folding : NULL;
        if (!folding || !folding->sole_slice)
            continue;
        folding->replaces = true;
        for (int j = 0; j < schedule->stages.count; j++)
            folding->replaces &= reads_in_time(schedule, folding->sole_slice, before,
                                               schedule->stages.items[j]->nest);
    }
}
