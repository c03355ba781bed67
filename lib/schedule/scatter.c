/* Finds the element that each term of a histogram belongs to. The stage keeps its formula, so other
 * steps may change that, and bounds inference looks again. */
#include "schedule/rewrites.h"

/* Up to here every whole number is an f32. */
enum { EXACT_IN_F32 = 1 << 24 };

uint32_t marked_bins(const Stage *stage)
{
    uint32_t bins = 0;
    for (int i = 0; i < stage->rank; i++)
        bins |= stage->axes[i].loop->mark == MARK_SCATTER ? 1U << i : 0;
    return bins;
}

static const Value *opposite(Ir *ir, const Value *condition)
{
    return value_applies(condition, OP_NE)
               ? value_apply(ir, OP_EQ, condition->operands[0], condition->operands[1])
               : value_apply(ir, OP_NOT, condition, NULL);
}

/* Takes off `term` the conditions under which alone it counts, in the order that they are tested.
 * A factor may bring some too, if it is sure or allowed that 0 times the other factor is 0. */
static const Value *take_conditions(const Schedule *schedule, Op op, const Value *term,
                                    Values *conditions)
{
    Ir *ir = schedule->ir;
    const Value *const *operands = term->operands;
    if (term->kind == VALUE_SELECT) {
        bool when_true = is_identity(ir, op, operands[2]);
        if (!when_true && !is_identity(ir, op, operands[1]))
            return term;
        collect_conjuncts(ir->arena, when_true ? operands[0] : opposite(ir, operands[0]),
                          conditions);
        return take_conditions(schedule, op, operands[when_true ? 1 : 2], conditions);
    }
    if (op != OP_ADD)
        return term;
    if (term->kind == VALUE_CAST && operands[0]->type == TYPE_BOOL) {
        collect_conjuncts(ir->arena, operands[0], conditions);
        return reducer_identity(ir, OP_MUL, term->type);
    }
    if (term->kind == VALUE_CAST)
        return value_cast(ir, term->type, take_conditions(schedule, op, operands[0], conditions));
    if (!value_applies(term, OP_MUL) || (term->uses.traits & USES_CHECK) ||
        (type_is_float(term->type) && schedule->task->exact))
        return term;
    const Value *left = take_conditions(schedule, op, operands[0], conditions);
    return value_apply(ir, OP_MUL, left, take_conditions(schedule, op, operands[1], conditions));
}

/* The first of the dimensions `bins` that `value` uses, or -1. */
static int bin_used(const Stage *stage, uint32_t bins, const Value *value)
{
    for (int i = 0; i < stage->rank; i++) {
        if ((bins >> i & 1) && value_uses(value, stage->axes[i].var))
            return i;
    }
    return -1;
}

/* The only value of `var` for which `side` can equal `data`, as an i64; or NULL. */
static const Value *solve_for(Ir *ir, const Var *var, const Value *side, const Value *data)
{
    const Value *index = side->kind == VALUE_CAST ? side->operands[0] : side;
    int64_t stride = 0;
    if (index->kind != VALUE_INDEX || !index_stride(index->indices[0], var, &stride) || stride != 1)
        return NULL;
    Range range = index->indices[0]->range;
    Range exact = {type_info[side->type].lowest, type_info[side->type].highest};
    exact = type_is_float(side->type) ? (Range){-EXACT_IN_F32, EXACT_IN_F32} : exact;
    if (range.low < exact.low || range.high > exact.high)
        return NULL;
    const Index *rest = index_substitute(ir, index->indices[0], var, 0);
    data = value_cast(ir, TYPE_I64, data);
    return rest == index_constant(ir, 0) ? data
                                         : value_apply(ir, OP_SUB, data, value_index(ir, rest));
}

static const Value *is_within(Ir *ir, const Value *bin, const Index *extent)
{
    Range range = value_as_index(ir, bin)->range;
    if (range.low >= 0 && range.high < extent->range.low)
        return value_bool(ir, true);
    return value_apply(ir, OP_BOTH, value_apply(ir, OP_GE, bin, value_integer(ir, TYPE_I64, 0)),
                       value_apply(ir, OP_LT, bin, value_index(ir, extent)));
}

/* A select, so that no later pass takes the tests apart and reads memory too early. */
static const Value *and_then(Ir *ir, const Value *first, const Value *second)
{
    return value_is_true(second) ? first : value_select(ir, first, second, value_bool(ir, false));
}

/* If `condition` gives one of the dimensions `bins`, sets its index and returns it; else -1. */
static int place_by(Ir *ir, const Stage *stage, uint32_t bins, const Value *condition,
                    Scatter *scatter)
{
    for (int side = 0; side < 2 && value_applies(condition, OP_EQ); side++) {
        const Value *own = condition->operands[side];
        const Value *data = condition->operands[!side];
        int axis = bin_used(stage, bins, own);
        const Value *bin = axis < 0 ? NULL : solve_for(ir, stage->axes[axis].var, own, data);
        if (!bin || bin_used(stage, bins, bin) >= 0)
            continue;
        scatter->element[axis] = value_as_index(ir, bin);
        scatter->lands = and_then(ir, scatter->lands, is_within(ir, bin, stage->axes[axis].extent));
        if (type_is_float(own->type)) /* it may have been no whole number */
            scatter->lands = and_then(
                ir, scatter->lands,
                value_substitute(ir, condition, stage->axes[axis].var, scatter->element[axis]));
        return axis;
    }
    return -1;
}

Error find_scatter(const Schedule *schedule, const Stage *stage, uint32_t bins, Scatter *scatter)
{
    Ir *ir = schedule->ir;
    if (!is_plain_reduction(stage))
        return failure("%s is no plain reduction", stage->name);
    for (int i = stage->rank; i < stage->axis_count; i++) {
        if (bin_used(stage, bins, value_index(ir, stage->axes[i].extent)) >= 0)
            return failure("the extent of %s depends on the bin", stage->axes[i].var->name);
    }
    *scatter = (Scatter){.lands = value_bool(ir, true)};
    for (int i = 0; i < stage->rank; i++) {
        scatter->element[i] = index_var(ir, stage->axes[i].var);
        bins &= stage->axes[i].var->extent == 1 ? ~(1U << i) : ~0U;
    }
    Values conditions = {0};
    const Value *term =
        take_conditions(schedule, reducer_operation(stage->reducer), stage->expanded, &conditions);
    for (int i = 0; i < conditions.count; i++) {
        const Value *condition =
            stage_body_at(ir, stage, conditions.items[i], scatter->element, stage->rank);
        int axis = place_by(ir, stage, bins, condition, scatter);
        if (axis >= 0)
            bins &= ~(1U << axis);
        else if (bin_used(stage, bins, condition) >= 0)
            break;
        else if (touches_memory(condition->uses))
            scatter->lands = and_then(ir, scatter->lands, condition);
        else
            PUSH(ir->arena, scatter->guards, condition);
    }
    if (bins)
        return failure("the terms of %s do not each give one %s, as `Bin[i] == b ? W[i] : 0` does",
                       stage->name, stage->axes[__builtin_ctz(bins)].var->name);
    scatter->term = stage_body_at(ir, stage, term, scatter->element, stage->rank);
    scatter->lands = value_select(ir, scatter->lands, value_bool(ir, true), value_bool(ir, false));
    return success();
}
