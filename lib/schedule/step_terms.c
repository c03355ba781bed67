/* Steps that write out a reduction's terms, or leave out those that change nothing. */
#include "schedule/rewrites.h"
#include "schedule/step.h"

#include <math.h>

enum { MOST_WRITTEN_TERMS = 256, LARGEST_SEEN_THROUGH = 2000 };

int64_t count_short_terms(const Stage *stage)
{
    int64_t terms = 1;
    for (int i = stage->rank; i < stage->axis_count; i++) {
        const Index *extent = stage->axes[i].extent;
        if (!index_is_constant(extent) || extent->constant < 1 ||
            extent->constant > MOST_WRITTEN_TERMS / terms)
            return -1;
        terms *= extent->constant;
    }
    return is_plain_reduction(stage) ? terms : -1;
}

/* A product that a select or a sum's first place holds would fuse in some copies and not others. */
static const Value *without_fusing(Ir *ir, const Value *term)
{
    if (term->kind == VALUE_SELECT)
        return value_select(ir, term->operands[0], without_fusing(ir, term->operands[1]),
                            without_fusing(ir, term->operands[2]));
    return value_fuses(term) ? value_apply(ir, OP_MUL, term->operands[0], term->operands[1]) : term;
}

/* Each row of a window is combined first, so that neighbouring elements can share it. */
static const Value *write_terms(Ir *ir, const Stage *stage, const Value *term, int axis)
{
    if (axis == stage->axis_count)
        return term->kind == VALUE_SELECT ? without_fusing(ir, term) : term;
    const Value *all = NULL;
    for (int64_t step = 0; step < stage->axes[axis].extent->constant; step++) {
        const Value *next =
            write_terms(ir, stage, value_at_step(ir, term, stage->axes[axis].var, step), axis + 1);
        all = all ? value_apply(ir, reducer_operation(stage->reducer), all, next)
                  : without_fusing(ir, next);
    }
    return all;
}

Error step_unroll_reduction(Step *step)
{
    Stage *stage = step->stage;
    Ir *ir = step->schedule->ir;
    TRY(check_plain_reduction(step->schedule, stage));
    if (count_short_terms(stage) < 0)
        return failure("%s must have from 1 to %d terms, the same for every element", stage->name,
                       MOST_WRITTEN_TERMS);
    replace_reduction(ir, stage, write_terms(ir, stage, stage->body, stage->rank));
    return success();
}

static const Value *see_through_load(const Rewrite *rewrite, const Value *value)
{
    int *room = rewrite->context;
    const Stage *source = value->kind == VALUE_LOAD ? value->buffer->stage : NULL;
    if (!source || !source->body || source->reducer || source->order.count ||
        source->body->size > *room)
        return NULL;
    *room -= source->body->size;
    return rewrite_value(
        rewrite, stage_body_at(rewrite->ir, source, source->body, value->indices, source->rank));
}

const Value *see_through_stages(Ir *ir, const Value *value)
{
    int room = LARGEST_SEEN_THROUGH;
    return rewrite_value(&(Rewrite){.ir = ir, .replace = see_through_load, .context = &room},
                         value);
}

/* NaN if it is no constant, or one that is not worked out here. */
static double constant_of(const Value *value)
{
    if (value->kind == VALUE_REAL)
        return value->real;
    if (value->kind == VALUE_INTEGER)
        return (double)value->integer;
    if (value->kind == VALUE_INDEX && index_is_constant(value->indices[0]))
        return (double)value->indices[0]->constant;
    if (!type_is_float(value->type) || (value->kind != VALUE_CAST && value->kind != VALUE_APPLY))
        return NAN;
    double left = constant_of(value->operands[0]);
    if (value->kind == VALUE_CAST)
        return type_only_stores(value->type) ? NAN : left;
    if (value->op == OP_SQRT || value->op == OP_RSQRT)
        return pow(left, value->op == OP_SQRT ? 0.5 : -0.5);
    return value->op == OP_DIV ? left / constant_of(value->operands[1]) : NAN;
}

bool is_positive_constant(const Value *value)
{
    double constant = constant_of(value);
    return constant > 0x1p-60 && constant < 0x1p60;
}

/* What a value comes to under one outcome of a condition, if all data are finite. */
typedef struct {
    const Value *condition;
    bool holds;
} Outcome;

static double known_value(const Value *value, const Outcome *outcome);

static double known_operation(const Value *value, const Outcome *outcome)
{
    const Value *const *operands = value->operands;
    double left = known_value(operands[0], outcome);
    if (value->op == OP_EXP)
        return left == -INFINITY ? 0 : NAN;
    if (!operands[1])
        return value->op == OP_NEG && type_is_float(value->type) ? -left : NAN;
    double right = known_value(operands[1], outcome);
    switch (value->op) {
    case OP_SUB:
        return isinf(left) && !isinf(right) ? left : NAN;
    case OP_ADD:
        return isinf(left) == isinf(right) ? NAN : isinf(left) ? left : right;
    case OP_DIV:
        return (left == 0 && right != 0) || (isinf(left) && is_positive_constant(operands[1]))
                   ? left
                   : NAN;
    case OP_MUL:
        if (isinf(left) || isinf(right))
            return is_positive_constant(operands[isinf(left) ? 1 : 0])
                       ? (isinf(left) ? left : right)
                       : NAN;
        return left == 0 || right == 0 ? 0 : NAN;
    default:
        return NAN;
    }
}

/* Zero, an infinity, or NaN for anything else. */
static double known_value(const Value *value, const Outcome *outcome)
{
    const Value *const *operands = value->operands;
    if (value == outcome->condition)
        return outcome->holds ? NAN : 0;
    if (value->kind == VALUE_SELECT && operands[0] == outcome->condition)
        return known_value(operands[outcome->holds ? 1 : 2], outcome);
    if (value->kind == VALUE_APPLY)
        return known_operation(value, outcome);
    double known =
        value->kind == VALUE_CAST ? known_value(operands[0], outcome) : constant_of(value);
    return known == 0 || (isinf(known) && type_is_float(value->type)) ? known : NAN;
}

/* A row that is masked whole has -inf for its peak, and so must still come to NaN. */
static bool holds_in_every_row(Ir *ir, const Stage *stage, const Value *condition)
{
    const StageAxis *axis = &stage->axes[stage->rank];
    bool holds = value_is_true(value_at_step(ir, condition, axis->var, 0));
    for (int i = 0; i < stage->rank; i++) {
        const Index *room = index_subtract(ir, axis->extent, stage->axes[i].extent);
        const Index *diagonal = index_var(ir, stage->axes[i].var);
        holds = holds || (room->range.low >= 0 &&
                          value_is_true(value_substitute(ir, condition, axis->var, diagonal)));
    }
    return holds && stage->axis_count == stage->rank + 1;
}

typedef struct {
    Ir *ir;
    const Stage *stage;
    const Value *term, *found;
    bool normalises; /* it takes a peak or a reciprocal, which is infinite in a row masked whole */
    bool by_term;    /* and that of a masked reduction differs from term to term */
} Trimming;

static bool varies_by_term(const Stage *stage, const Value *value)
{
    bool varies = false;
    for (int i = stage->rank; i < stage->axis_count; i++)
        varies = varies || value_uses(value, stage->axes[i].var);
    return varies;
}

static void try_condition(const Value *condition, void *context)
{
    Trimming *trimming = context;
    Ir *ir = trimming->ir;
    const Stage *stage = trimming->stage;
    if (condition->type != TYPE_BOOL || touches_memory(condition->uses) ||
        !varies_by_term(stage, condition))
        return;
    const Value *identity =
        reducer_identity(ir, reducer_operation(stage->reducer), stage->body->type);
    for (int holds = 0; holds < 2 && !trimming->found; holds++) {
        const Value *needed = holds ? value_apply(ir, OP_NOT, condition, NULL) : condition;
        if (known_value(trimming->term, &(Outcome){condition, holds}) == constant_of(identity) &&
            (!trimming->normalises || holds_in_every_row(ir, stage, needed)))
            trimming->found = needed;
    }
}

static bool is_masked(Ir *ir, const Stage *stage)
{
    if (!stage->reducer)
        return false;
    Trimming trimming = {.ir = ir, .stage = stage, .term = see_through_stages(ir, stage->body)};
    visit_value(trimming.term, try_condition, &trimming);
    for (int i = stage->rank; i < stage->axis_count; i++) {
        if (stage->axes[i].extent->range.low < 1)
            return true;
    }
    return trimming.found;
}

/* The part of a value that makes it infinite, if that is a reduction of no terms; or NULL. */
static const Value *pole_of(const Value *value)
{
    if (value->kind == VALUE_LOAD) {
        Reducer reducer = value->buffer->stage->reducer;
        return reducer == REDUCE_MAX || reducer == REDUCE_MIN ? value : NULL;
    }
    if (value_applies(value, OP_DIV))
        return value->operands[1];
    return value_applies(value, OP_RSQRT) || value_applies(value, OP_LOG) ||
                   value_applies(value, OP_POW)
               ? value->operands[0]
               : NULL;
}

static void note_pole(const Value *value, void *context)
{
    Trimming *trimming = context;
    const Value *pole = type_is_float(value->type) ? pole_of(value) : NULL;
    if (!pole || is_positive_constant(pole))
        return;
    trimming->normalises = true;
    Values loads = stage_loads(trimming->ir->arena, trimming->stage, pole);
    for (int i = 0; i < loads.count; i++)
        trimming->by_term |= varies_by_term(trimming->stage, loads.items[i]) &&
                             is_masked(trimming->ir, loads.items[i]->buffer->stage);
}

const Value *find_trimming(const Schedule *schedule, const Stage *stage)
{
    Ir *ir = schedule->ir;
    Trimming trimming = {.ir = ir, .stage = stage, .term = see_through_stages(ir, stage->body)};
    if (!is_plain_reduction(stage) || schedule->task->exact ||
        (trimming.term->uses.traits & USES_CHECK))
        return NULL;
    visit_value(trimming.term, note_pole, &trimming);
    if (!trimming.by_term)
        visit_value(trimming.term, try_condition, &trimming);
    return trimming.found;
}

Error step_trim(Step *step)
{
    Stage *stage = step->stage;
    Ir *ir = step->schedule->ir;
    TRY(check_plain_reduction(step->schedule, stage));
    if (step->schedule->task->exact)
        return failure("the task is --exact, and this assumes finite data");
    const Value *needed = find_trimming(step->schedule, stage);
    if (!needed)
        return failure("no condition on axes makes terms of %s count for nothing", stage->name);
    const Value *identity =
        reducer_identity(ir, reducer_operation(stage->reducer), stage->body->type);
    stage->body = value_select(ir, needed, stage->body, identity);
    return success();
}
