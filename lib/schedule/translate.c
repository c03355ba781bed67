/* From a workload's expressions to the initial schedule's values. */
#include "base/integer.h"
#include "schedule/recur.h"
#include "schedule/schedule.h"

typedef struct {
    Schedule *schedule;
    const Stage *stage;
} Translator;

static const Value *translate(const Translator *translator, const Expr *expr);

static const Value *zero_of(Ir *ir, Type type)
{
    return type_is_float(type) ? value_real(ir, type, 0) : value_integer(ir, type, 0);
}

static const Value *translate_condition(const Translator *translator, const Expr *expr)
{
    Ir *ir = translator->schedule->ir;
    if (expr->kind == EXPR_INTEGER || expr->kind == EXPR_FLOAT)
        return value_bool(ir, expr->kind == EXPR_INTEGER ? expr->integer != 0 : expr->real != 0);
    if (expr->kind != EXPR_APPLY || expr->op < OP_LT || expr->op > OP_NOT)
        return value_apply(ir, OP_NE, translate(translator, expr), zero_of(ir, expr->type));
    const Value *(*operand)(const Translator *, const Expr *) =
        expr->op >= OP_BOTH ? translate_condition : translate;
    const Value *left = operand(translator, expr->operands[0]);
    return value_apply(ir, expr->op, left,
                       expr->count > 1 ? operand(translator, expr->operands[1]) : NULL);
}

static const Value *translate_read(const Translator *translator, const Expr *expr)
{
    Ir *ir = translator->schedule->ir;
    const Stage *source = translator->schedule->stages.items[expr->index];
    const Index *indices[MAX_RANK] = {0};
    const Value *filled = value_bool(ir, true);
    for (int i = 0; i < expr->count; i++) {
        const Value *index = translate(translator, expr->operands[i]);
        if (expr->checked & (1U << i)) {
            const Index *extent = source->axes[i].extent;
            index = value_check(ir, index, extent);
            filled =
                value_apply(ir, OP_BOTH, filled, value_test(ir, index_affine(ir, extent, 1, -1)));
        }
        indices[i] = value_as_index(ir, index);
    }
    /* A failed check gives index 0, which an empty tensor lacks too. */
    const Value *none = value_check(ir, value_integer(ir, TYPE_I64, 0), index_constant(ir, 0));
    return value_select(ir, filled, value_load(ir, source->buffer, indices, expr->count),
                        value_cast(ir, expr->type, none));
}

static const Value *translate_apply(const Translator *translator, const Expr *expr)
{
    Ir *ir = translator->schedule->ir;
    if (expr->op >= OP_LT && expr->op <= OP_NOT)
        return value_cast(ir, expr->type, translate_condition(translator, expr));
    const Value *left = translate(translator, expr->operands[0]);
    const Value *right = expr->count > 1 ? translate(translator, expr->operands[1]) : NULL;
    if (right && (expr->op == OP_SHL || expr->op == OP_SHR)) {
        right = right->kind == VALUE_INTEGER
                    ? value_integer(ir, right->type, right->integer & 63)
                    : value_apply(ir, OP_AND, right, value_integer(ir, right->type, 63));
        right = value_cast(ir, left->type, right);
    }
    /* A difference is not fused. In `x * a - peak` or `a * b - c * d` that would leave a rounding
     * error where 0 is expected, which for a large mask overflows a softmax's `exp`. */
    if (right && expr->op == OP_ADD)
        return value_fused_sum(ir, left, right);
    return value_apply(ir, expr->op, left, right);
}

/* A border that is spelled `i < 0 ? -i : i` is max(-i, i), which has a normal form. */
static const Value *choose(Ir *ir, const Value *condition, const Value *chosen, const Value *other)
{
    if (condition->kind == VALUE_TEST && chosen->kind == VALUE_INDEX &&
        other->kind == VALUE_INDEX && range_is_overflow_safe(chosen->indices[0]->range) &&
        range_is_overflow_safe(other->indices[0]->range)) {
        const Index *gap = index_subtract(ir, chosen->indices[0], other->indices[0]);
        Range taken = facts_range_by_cases(ir, facts_assume(ir, NULL, condition), gap);
        Range left = facts_range_by_cases(ir, facts_deny(ir, NULL, condition), gap);
        if ((taken.low >= 0 && left.high <= 0) || (taken.high <= 0 && left.low >= 0))
            return value_apply(ir, taken.low >= 0 && left.high <= 0 ? OP_MAX : OP_MIN, chosen,
                               other);
    }
    return value_select(ir, condition, chosen, other);
}

static const Value *translate(const Translator *translator, const Expr *expr)
{
    Ir *ir = translator->schedule->ir;
    switch (expr->kind) {
    case EXPR_INTEGER:
        return value_integer(ir, expr->type, expr->integer);
    case EXPR_FLOAT:
        return value_real(ir, expr->type, expr->real);
    case EXPR_AXIS:
        return value_index(ir, index_var(ir, translator->stage->axes[expr->index].var));
    case EXPR_SIZE:
        return value_index(ir, index_var(ir, translator->schedule->sizes[expr->index]));
    case EXPR_READ:
        return translate_read(translator, expr);
    case EXPR_CAST:
        return value_cast(ir, expr->type, translate(translator, expr->operands[0]));
    case EXPR_BITS:
        return value_bits(ir, expr->type, translate(translator, expr->operands[0]));
    case EXPR_APPLY:
        return translate_apply(translator, expr);
    default: {
        const Value *condition = translate_condition(translator, expr->operands[0]);
        const Value *chosen = translate(translator, expr->operands[1]);
        return choose(ir, condition, chosen, translate(translator, expr->operands[2]));
    }
    }
}

/* A sum's term fuses with the accumulator. So does a product under a condition on axes whose other
 * side is 0, since bounds inference turns that condition into a guard. */
static const Value *as_term(Ir *ir, const Value *term)
{
    if (term->kind != VALUE_SELECT || touches_memory(term->operands[0]->uses))
        return value_fusing(ir, term);
    const Value *zero = zero_of(ir, term->type);
    if (term->operands[1] != zero && term->operands[2] != zero)
        return term;
    return value_select(ir, term->operands[0], as_term(ir, term->operands[1]),
                        as_term(ir, term->operands[2]));
}

/* An extent's reads are proven in bounds only where every earlier axis has a value, but loops may
 * test it sooner. So it is made 0 elsewhere. */
static const Value *within_earlier_axes(Ir *ir, const Stage *stage, const Value *extent)
{
    for (int i = stage->axis_count - 1; i >= 0; i--) {
        const StageAxis *axis = &stage->axes[i];
        bool varies = axis->extent->uses.depth > 0 || (axis->extent->uses.traits & USES_MEMORY);
        const Index *rest =
            varies ? index_subtract(ir, axis->extent, index_var(ir, axis->var)) : axis->extent;
        extent = value_select(ir, value_test(ir, index_affine(ir, rest, 1, -1)), extent,
                              value_integer(ir, TYPE_I64, 0));
    }
    return extent;
}

static void translate_axis(Schedule *schedule, Stage *stage, const Axis *axis, bool reduces)
{
    Ir *ir = schedule->ir;
    int64_t bound = smaller(axis->bound, LONGEST_LOOP);
    const Value *written = translate(&(Translator){schedule, stage}, axis->extent);
    if (touches_memory(written->uses))
        written = within_earlier_axes(ir, stage, written);
    const Index *extent = value_as_index(ir, written);
    if (!range_is_overflow_safe(extent->range))
        extent =
            index_min(ir, index_max(ir, extent, index_constant(ir, 0)), index_constant(ir, bound));
    const char *name = axis->name ? axis->name : arena_format(ir->arena, "d%d", stage->axis_count);
    add_axis(schedule, stage, ir_variable(ir, name, bound, 1), extent, reduces);
}

static void declare_stage(Schedule *schedule, int index)
{
    Ir *ir = schedule->ir;
    const Workload *workload = schedule->task->workload;
    const Tensor *tensor = &workload->tensors.items[index];
    Stage *stage = NULL;
    if (add_stage(schedule, tensor->name, tensor->type, index, &stage).failed)
        return; /* never: a workload's names are distinct, and few enough */
    stage->role = tensor->role;
    stage->reducer = tensor->reducer;
    stage->group = tensor->group;
    const Recurrence *recurrence = recurrence_of(workload, index);
    for (int i = 0; recurrence && i < recurrence->members; i++)
        stage->order = recurrence->stages.items[i] == index ? tensor->order : stage->order;
    if (tensor->role != ROLE_LET) {
        stage->buffer->tensor = index;
        stage->buffer->storage = STORAGE_ARGUMENT;
    }
    for (int axis = 0; axis < tensor->rank; axis++) {
        translate_axis(schedule, stage, &tensor->axes[axis], false);
        if (tensor->strides[0])
            stage->strides[axis] = value_as_index(
                ir, translate(&(Translator){schedule, stage}, tensor->strides[axis]));
    }
    if (tensor->over >= 0) {
        stage->over = schedule->stages.items[tensor->over];
        stage->buffer->may_alias = stage->over->buffer->may_alias = true;
        stage->shares = ir_variable(ir, arena_format(ir->arena, "%s.in_place", stage->name), 2, 0);
        PUSH(ir->arena, schedule->givens, stage->shares);
    }
}

static void define_stage(Schedule *schedule, int index)
{
    const Tensor *tensor = &schedule->task->workload->tensors.items[index];
    Stage *stage = schedule->stages.items[index];
    for (int axis = tensor->rank; axis < tensor->rank + tensor->reduce_rank; axis++)
        translate_axis(schedule, stage, &tensor->axes[axis], true);
    if (tensor->body)
        stage->body = translate(&(Translator){schedule, stage}, tensor->body);
    if (tensor->reducer == REDUCE_SUM)
        stage->body = as_term(schedule->ir, stage->body);
    put_loops_in_order(schedule->ir, stage);
}

Schedule *schedule_new(Arena *arena, const Task *task)
{
    Schedule *schedule = NEW(arena, Schedule);
    schedule->task = task;
    schedule->ir = NEW(arena, Ir);
    schedule->ir->arena = arena;
    const Workload *workload = task->workload;
    for (int i = 0; i < workload->sizes.count; i++) {
        const Size *size = &workload->sizes.items[i];
        schedule->sizes[i] = ir_variable(schedule->ir, size->name, size->bound + 1, 0);
        PUSH(arena, schedule->givens, schedule->sizes[i]);
    }
    const Tensor *tensors = workload->tensors.items;
    for (int i = 0, declared = 0; i < workload->tensors.count; i++) {
        while (declared < workload->tensors.count &&
               (declared == i || (tensors[i].group && tensors[declared].group == tensors[i].group)))
            declare_stage(schedule, declared++);
        define_stage(schedule, i);
    }
    if (workload->strides_fit)
        schedule->strides_fit =
            translate_condition(&(Translator){schedule, &(Stage){0}}, workload->strides_fit);
    return schedule;
}
