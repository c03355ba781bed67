/* A reduction over earlier steps, as in a triangular solve, waits for the step before only in its
 * last terms. Those from earlier blocks of steps are taken for a whole block at once, by a stage
 * that has rows to share among threads and registers:
 *
 *     for block:
 *         x.far[i < B] = sum over j < B * block: ...
 *         for i:
 *             x.near = sum over the other j: ...
 *             x = x.far[i] + x.near
 */
#include "schedule/recur.h"
#include "schedule/step.h"

/* The stage that a load of a view of all earlier steps is of, or NULL. */
static const Sliced *source_of(const Slicing *slicing, const Value *load)
{
    const Stage *view = load->buffer->stage;
    for (int i = 0; i < slicing->stages.count && !view->body; i++) {
        const Sliced *stage = &slicing->stages.items[i];
        if (view->view.whole == stage->whole &&
            view->axes[stage->axis].var == stage->whole->axes[stage->axis].var)
            return stage;
    }
    return NULL;
}

/* The position of the step that each term reads, if that is one, and moves with the term. */
static const Index *position_read(const Slicing *slicing, const Stage *slice, int64_t *sign)
{
    Ir *ir = slicing->schedule->ir;
    Values loads = stage_loads(ir->arena, slice, slice->body);
    const Index *position = NULL;
    for (int i = 0; i < loads.count; i++) {
        const Sliced *source = source_of(slicing, loads.items[i]);
        const Index *own =
            source ? slicing_turn(slicing, loads.items[i]->indices[source->axis]) : NULL;
        if (own && position && own != position)
            return NULL;
        position = own ? own : position;
    }
    const StageAxis *terms = &slice->axes[slice->rank];
    if (!position || !index_stride(position, terms->var, sign) || *sign * *sign != 1 ||
        touches_memory(position->uses) || touches_memory(terms->extent->uses))
        return NULL;
    const Index *rest = index_subtract(ir, terms->extent, index_var(ir, terms->var));
    const Facts *facts = facts_assume(ir, NULL, value_test(ir, index_affine(ir, rest, 1, -1)));
    return facts_prove(ir, facts, position) ? position : NULL;
}

static const Value *read_before_block(const Rewrite *rewrite, const Value *value)
{
    Slicing *slicing = rewrite->context;
    const Sliced *source = value->kind == VALUE_LOAD ? source_of(slicing, value) : NULL;
    return source ? rewrite_load(rewrite, value,
                                 view_of_all(slicing, source, slicing->steps->outer)->buffer)
                  : NULL;
}

static bool reads_within_block(const Slicing *slicing, const Value *term)
{
    Values loads = {0};
    collect_loads(slicing->schedule->ir->arena, term, &loads);
    for (int i = 0; i < loads.count; i++) {
        const Stage *source = loads.items[i]->buffer->stage;
        bool within = source->recur == slicing->steps;
        for (int j = 0; j < slicing->stages.count; j++)
            within = within || source == slicing->stages.items[j].slices[0];
        if (within)
            return true;
    }
    return false;
}

/* The term of step `row` of the block that reads step `earlier`, which runs forwards in memory. */
static const Value *far_term(Slicing *slicing, const Stage *slice, const Value *body,
                             const Index *position, int64_t sign, const Index *start,
                             const Var *row, const Var *earlier)
{
    Ir *ir = slicing->schedule->ir;
    const StageAxis *terms = &slice->axes[slice->rank];
    const Index *left = index_affine(ir, index_subtract(ir, start, index_var(ir, earlier)), 1, -1);
    Binding bindings[] = {{slicing->steps->var, index_var(ir, row)}, {terms->var, NULL}};
    Rewrite rewrite = {ir,
                       bindings,
                       1,
                       facts_assume(ir, NULL, value_test(ir, left)),
                       .replace = read_before_block,
                       .context = slicing};
    const Index *offset = rewrite_index(&rewrite, index_substitute(ir, position, terms->var, 0));
    bindings[rewrite.binding_count++].index = index_affine(
        ir, index_subtract(ir, slicing->down ? left : index_var(ir, earlier), offset), sign, 0);
    const Index *term = index_var(ir, terms->var);
    const Value *exists = value_apply(
        ir, OP_BOTH, value_test(ir, bindings[1].index),
        value_test(ir, index_affine(ir, index_subtract(ir, terms->extent, term), 1, -1)));
    /* The variable's own extent may have folded the second test away. */
    exists = value_apply(ir, OP_BOTH, exists,
                         value_at_most(ir, bindings[1].index, terms->var->extent - 1));
    const Value *identity =
        reducer_identity(ir, reducer_operation(slice->reducer), slice->body->type);
    return rewrite_value(&rewrite, value_select(ir, exists, body, identity));
}

/* A divisor that all the terms of a sum share. Dividing once is much quicker. */
static const Value *common_divisor(const Slicing *slicing, const Stage *slice)
{
    const StageAxis *terms = &slice->axes[slice->rank];
    const Value *body = slice->body;
    bool divides =
        slice->reducer == REDUCE_SUM && type_is_float(body->type) && value_applies(body, OP_DIV);
    return divides && !slicing->schedule->task->exact && terms->extent->range.low > 0 &&
                   !value_uses(body->operands[1], terms->var)
               ? body->operands[1]
               : NULL;
}

static Error split_slice(Slicing *slicing, const Sliced *stage, bool *split)
{
    Schedule *schedule = slicing->schedule;
    Ir *ir = schedule->ir;
    Stage *slice = stage->slices[0];
    const StageAxis *steps = &stage->whole->axes[stage->axis];
    int64_t sign = 0;
    const Index *position = slice->axis_count == slice->rank + 1 && !finds_index(slice->reducer) &&
                                    !slice->order.count && steps->extent == slicing->count
                                ? position_read(slicing, slice, &sign)
                                : NULL;
    if (!position)
        return success();
    const Index *start = index_substitute(ir, slicing->first, slicing->steps->var, 0);
    const Var *row = ir_variable(ir, steps->var->name, slicing->steps->var->extent, 1);
    const Var *earlier = ir_variable(ir, slice->axes[slice->rank].var->name, start->range.high, 1);
    const Value *divisor = common_divisor(slicing, slice);
    const Value *body = divisor ? value_fusing(ir, slice->body->operands[0]) : slice->body;
    const Value *term = far_term(slicing, slice, body, position, sign, start, row, earlier);
    if (reads_within_block(slicing, term))
        return success();

    Stage *far = NULL;
    Stage *near = NULL;
    Op op = reducer_operation(slice->reducer);
    int place = stage_position(schedule, slice);
    TRY(add_stage(schedule, arena_format(ir->arena, "%s.far", stage->name), term->type, place,
                  &far));
    TRY(add_stage(schedule, arena_format(ir->arena, "%s.near", stage->name), term->type, place + 1,
                  &near));
    slicing->position += 2;
    copy_axes(schedule, far, slice, 0, stage->axis);
    add_axis(
        schedule, far, row,
        index_min(ir, index_subtract(ir, slicing->count, start), index_constant(ir, row->extent)),
        false);
    copy_axes(schedule, far, slice, stage->axis + 1, slice->rank);
    add_axis(schedule, far, earlier, start, true);
    copy_axes(schedule, near, slice, 0, slice->axis_count);
    far->reducer = near->reducer = slice->reducer;
    far->body = term;
    near->body = value_select(ir, value_test(ir, index_subtract(ir, position, start)), body,
                              reducer_identity(ir, op, term->type));
    const Value *own_row = value_substitute(ir, stage_element(ir, far, far->buffer), row,
                                            index_var(ir, slicing->steps->var));
    const Value *all = value_apply(ir, op, own_row, stage_element(ir, near, near->buffer));
    replace_reduction(ir, slice, divisor ? value_apply(ir, OP_DIV, all, divisor) : all);
    *split = true;
    return success();
}

Error split_far_terms(Slicing *slicing)
{
    bool split = false;
    for (int i = 0; i < slicing->stages.count; i++)
        TRY(split_slice(slicing, &slicing->stages.items[i], &split));
    return split ? success()
                 : failure("no stage has a reduction of one axis that runs over the earlier steps");
}
