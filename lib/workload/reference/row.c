/* Expressions, a row at a time. */
#include "workload/reference/evaluator.h"

Row *row_new(Evaluator *evaluator, bool uniform)
{
    Row *row = evaluator->free_rows;
    if (row)
        evaluator->free_rows = row->next_free;
    else
        row = NEW(&evaluator->arena, Row);
    row->users = 1;
    row->uniform = uniform;
    row->exact = true;
    return row;
}

Row *row_of_whole(Evaluator *evaluator, int64_t value)
{
    Row *row = row_new(evaluator, true);
    row->lanes[0] = (Interval){.whole = {value, value}};
    return row;
}

void row_release(Evaluator *evaluator, Row *row)
{
    if (--row->users > 0)
        return;
    row->next_free = evaluator->free_rows;
    evaluator->free_rows = row;
}

Row *row_finish(Row *row, Type type, int count)
{
    int64_t differences = 0;
    for (int lane = 0; !type_info[type].is_float && lane < (row->uniform ? 1 : count); lane++)
        differences |= row->lanes[lane].whole.low ^ row->lanes[lane].whole.high;
    row->exact = differences == 0;
    return row;
}

static int lanes_set(const Row *row, const Points *points)
{
    return row->uniform ? 1 : points->count;
}

static inline __attribute__((always_inline)) void
each_exact(Op op, Type type, const Row *left, const Row *right, Row *result, int count)
{
    uint64_t lowest = (uint64_t)type_info[type].lowest;
    uint64_t bits = (uint64_t)type_info[type].highest - lowest;
    const Interval *first = left->lanes;
    const Interval *second = right->lanes;
    int first_step = !left->uniform;
    int second_step = !right->uniform;
    for (int lane = 0; lane < count; lane++, first += first_step, second += second_step) {
        uint64_t wide = (uint64_t)constant_integer(op, first->whole.low, second->whole.low);
        int64_t value = (int64_t)(((wide - lowest) & bits) + lowest);
        result->lanes[lane].whole = (Span){value, value};
    }
}

/* Index arithmetic is most of the work, so its operations get loops of their own. */
static void apply_exact(Op op, Type type, const Row *left, const Row *right, Row *result, int count)
{
    if (op == OP_ADD)
        each_exact(OP_ADD, type, left, right, result, count);
    else if (op == OP_SUB)
        each_exact(OP_SUB, type, left, right, result, count);
    else if (op == OP_MUL)
        each_exact(OP_MUL, type, left, right, result, count);
    else
        each_exact(op, type, left, right, result, count);
}

/* Any operation but arithmetic on floats. */
static Interval apply_to_lane(const Expr *expr, Interval left, Interval right)
{
    bool is_float = type_info[expr->operands[0]->type].is_float;
    if (is_float && op_compares(expr->op) && same_value(&left, &right))
        left.real = right.real = (Real){0, 0};
    if (op_compares(expr->op))
        return interval_of_certainty(
            expr->type, is_float
                            ? real_compare(expr->op, left.real, right.real)
                            : compare_orders(expr->op, POSSIBLE_ORDERS(left.whole, right.whole)));
    if (expr->op == OP_NOT)
        return interval_of_certainty(expr->type,
                                     SURELY - interval_is_true(expr->operands[0]->type, left));
    return (Interval){.whole = whole_apply(expr->op, expr->type, left.whole, right.whole)};
}

/* At a pole the sign of a zero decides the sign of the infinity. */
static void doubt_poles(const Evaluator *evaluator, const Expr *expr, const Row *operand,
                        Row *result, int count)
{
    for (int lane = 0; lane < count; lane++) {
        Real at = lane_of(operand, lane)->real;
        if (at.low > 0 || at.high < 0 || real_is_finite(result->lanes[lane].real) ||
            isnan(result->lanes[lane].real.low))
            continue;
        if (signs_zeros(evaluator, expr->operands[expr->op == OP_DIV]))
            return;
        result->lanes[lane] = interval_any(expr->type);
    }
}

/* So it does along the cut of atan2, whether the angle is pi or -pi. */
static void doubt_cut(const Evaluator *evaluator, const Expr *expr, const Row *left,
                      const Row *right, Row *result, int count)
{
    for (int lane = 0; lane < count; lane++) {
        Real y = lane_of(left, lane)->real;
        Real x = lane_of(right, lane)->real;
        if (y.low == 0 && y.high == 0 && x.low <= 0 &&
            !(signs_zeros(evaluator, expr->operands[0]) &&
              (x.high < 0 || signs_zeros(evaluator, expr->operands[1]))))
            result->lanes[lane] = (Interval){.real = ANY_ANGLE};
    }
}

/* Notes which tensors led a function or a divisor out of its domain. */
static void note_undefined(Evaluator *evaluator, const Expr *cause, const Row *operand,
                           const Row *result, const Mask *mask, int count)
{
    for (int lane = 0; lane < count; lane++) {
        Real at = lane_of(operand, lane)->real;
        if (at.low <= 0 && real_is_finite(at) && !real_is_finite(result->lanes[lane].real) &&
            reached_at(mask, result, lane) != NEVER) {
            evaluator->undefined |= sources_of(evaluator, cause);
            return;
        }
    }
}

/* Within a scenario, takes a side at each near-tie of a step function, `min` or `max`. */
static void settle_row(Scenario *scenario, const Expr *expr, const Row *left, const Row *right,
                       Row *result, const Mask *mask, int count)
{
    bool is_float = type_info[expr->type].is_float;
    bool applies = expr->kind == EXPR_APPLY;
    bool extreme = applies && (expr->op == OP_MIN || expr->op == OP_MAX);
    bool whole = !is_float || tree_is_truth(expr) || (applies && expr->op >= OP_FLOOR);
    for (int lane = 0; lane < count; lane++) {
        if (reached_at(mask, result, lane) == NEVER)
            continue;
        if (whole)
            settle_whole(scenario, expr->type, &result->lanes[lane]);
        else if (extreme)
            settle_extreme(scenario, lane_of(left, lane), lane_of(right, lane),
                           &result->lanes[lane]);
    }
    row_finish(result, expr->type, count);
}

/* A `loose` value is an addend, so a product there may stay unrounded. */
static Row *evaluate(Evaluator *evaluator, const Points *points, const Expr *expr, const Mask *mask,
                     bool loose);

static Row *evaluate_apply(Evaluator *evaluator, const Points *points, const Expr *expr,
                           const Mask *mask, bool loose)
{
    bool addends = expr->op == OP_ADD || expr->op == OP_SUB || (loose && expr->op == OP_MUL);
    Row *left = evaluate(evaluator, points, expr->operands[0], mask, addends);
    Row *right = expr->count > 1 ? evaluate(evaluator, points, expr->operands[1], mask, addends)
                                 : row_of_whole(evaluator, 0);
    Row *result = row_new(evaluator, left->uniform && right->uniform);
    int count = lanes_set(result, points);
    bool is_float = type_info[expr->type].is_float;
    bool arithmetic = !tree_is_truth(expr);
    if (arithmetic && !is_float && left->exact && right->exact) {
        apply_exact(expr->op, expr->type, left, right, result, count);
    } else if (arithmetic && is_float) {
        real_apply_lanes(expr->op, expr->type, loose, left->lanes, !left->uniform, right->lanes,
                         !right->uniform, result->lanes, count);
    } else {
        for (int lane = 0; lane < count; lane++)
            result->lanes[lane] = apply_to_lane(expr, *lane_of(left, lane), *lane_of(right, lane));
        row_finish(result, expr->type, count);
    }
    const Row *limited = expr->op == OP_DIV ? right : left;
    bool has_pole = expr->op == OP_DIV || expr->op == OP_RSQRT || expr->op == OP_POW;
    if (is_float && has_pole)
        doubt_poles(evaluator, expr, limited, result, count);
    if (is_float && (has_pole || expr->op == OP_SQRT || expr->op == OP_LOG))
        note_undefined(evaluator, expr->operands[expr->op == OP_DIV], limited, result, mask, count);
    if (expr->op == OP_ATAN2)
        doubt_cut(evaluator, expr, left, right, result, count);
    if (evaluator->scenario)
        settle_row(evaluator->scenario, expr, left, right, result, mask, count);
    row_release(evaluator, left);
    row_release(evaluator, right);
    return result;
}

static Row *evaluate_cast(Evaluator *evaluator, const Points *points, const Expr *expr,
                          const Mask *mask, bool loose)
{
    Type from = expr->operands[0]->type;
    if (from == expr->type)
        return evaluate(evaluator, points, expr->operands[0], mask, loose);
    Row *operand = evaluate_row(evaluator, points, expr->operands[0], mask);
    const TypeInfo *source = &type_info[from];
    const TypeInfo *target = &type_info[expr->type];
    if (source->is_float == target->is_float && source->bytes < target->bytes &&
        target->lowest <= source->lowest)
        return operand; /* every value is kept */
    Row *result = row_new(evaluator, operand->uniform);
    for (int lane = 0; lane < lanes_set(result, points); lane++)
        result->lanes[lane] = interval_cast(from, expr->type, operand->lanes[lane]);
    if (evaluator->scenario)
        settle_row(evaluator->scenario, expr, operand, operand, result, mask,
                   lanes_set(result, points));
    row_release(evaluator, operand);
    return row_finish(result, expr->type, points->count);
}

static Row *evaluate_bits(Evaluator *evaluator, const Points *points, const Expr *expr,
                          const Mask *mask)
{
    const Expr *source = expr->operands[0];
    Row *operand = evaluate_row(evaluator, points, source, mask);
    Row *result = row_new(evaluator, operand->uniform);
    bool signed_zero = signs_zeros(evaluator, source);
    for (int lane = 0; lane < lanes_set(result, points); lane++)
        result->lanes[lane] =
            interval_bits(source->type, expr->type, operand->lanes[lane], signed_zero);
    row_release(evaluator, operand);
    return row_finish(result, expr->type, points->count);
}

/* Evaluates `condition`, and gives the masks under which it holds and under which it fails. Returns
 * whether it is the same in every lane. */
static bool split_mask(Evaluator *evaluator, const Points *points, const Expr *condition,
                       const Mask *mask, Mask sides[2], Certainty *truths)
{
    Row *row = evaluate_row(evaluator, points, condition, mask);
    sides[0].most = sides[1].most = NEVER;
    Certainty truth = interval_is_true(condition->type, row->lanes[0]);
    for (int lane = 0; lane < points->count; lane++) {
        if (!row->uniform)
            truth = interval_is_true(condition->type, row->lanes[lane]);
        if (truth == PERHAPS && evaluator->scenario && mask_at(mask, lane) != NEVER)
            truth = take_side(evaluator->scenario, 2) ? SURELY : NEVER;
        truths[lane] = truth;
        for (int side = 0; side < 2; side++) {
            Certainty chosen = side == 0 ? truth : SURELY - truth;
            Certainty reached = mask_at(mask, lane);
            if (chosen < reached)
                reached = chosen;
            sides[side].lanes[lane] = reached;
            if (reached > sides[side].most)
                sides[side].most = reached;
        }
    }
    bool uniform = row->uniform;
    row_release(evaluator, row);
    return uniform;
}

static Row *evaluate_if_reached(Evaluator *evaluator, const Points *points, const Expr *expr,
                                const Mask *mask, bool loose)
{
    return mask->most == NEVER ? row_of_whole(evaluator, 0)
                               : evaluate(evaluator, points, expr, mask, loose);
}

static __attribute__((noinline)) Row *evaluate_select(Evaluator *evaluator, const Points *points,
                                                      const Expr *expr, const Mask *mask,
                                                      bool loose)
{
    Mask sides[2];
    Certainty truths[LANES] = {0};
    bool uniform = split_mask(evaluator, points, expr->operands[0], mask, sides, truths);
    Row *first = evaluate_if_reached(evaluator, points, expr->operands[1], &sides[0], loose);
    Row *second = evaluate_if_reached(evaluator, points, expr->operands[2], &sides[1], loose);
    Row *result = row_new(evaluator, uniform && first->uniform && second->uniform);
    for (int lane = 0; lane < lanes_set(result, points); lane++) {
        result->lanes[lane] =
            truths[lane] == PERHAPS
                ? interval_either(expr->type, *lane_of(first, lane), *lane_of(second, lane))
                : *lane_of(truths[lane] == SURELY ? first : second, lane);
        /* A product that is chosen need not be fused as it would be if it stood alone. */
        if (loose && expr->operands[truths[lane] == SURELY ? 1 : 2]->kind != EXPR_READ)
            result->lanes[lane].name = 0;
    }
    row_release(evaluator, first);
    row_release(evaluator, second);
    return row_finish(result, expr->type, points->count);
}

static __attribute__((noinline)) Row *evaluate_logic(Evaluator *evaluator, const Points *points,
                                                     const Expr *expr, const Mask *mask)
{
    Mask sides[2];
    Certainty truths[LANES] = {0};
    bool both = expr->op == OP_BOTH;
    bool uniform = split_mask(evaluator, points, expr->operands[0], mask, sides, truths);
    Row *right = evaluate_if_reached(evaluator, points, expr->operands[1], &sides[!both], false);
    Row *result = row_new(evaluator, uniform && right->uniform);
    for (int lane = 0; lane < lanes_set(result, points); lane++) {
        Certainty first = truths[lane];
        Certainty second = interval_is_true(expr->operands[1]->type, *lane_of(right, lane));
        result->lanes[lane] =
            interval_of_certainty(expr->type, (first < second) == both ? first : second);
    }
    row_release(evaluator, right);
    return row_finish(result, expr->type, points->count);
}

static Row *evaluate(Evaluator *evaluator, const Points *points, const Expr *expr, const Mask *mask,
                     bool loose)
{
    switch (expr->kind) {
    case EXPR_INTEGER:
        return row_of_whole(evaluator, expr->integer);
    case EXPR_SIZE:
        return row_of_whole(evaluator, evaluator->sizes[expr->index]);
    case EXPR_FLOAT: {
        Row *row = row_new(evaluator, true);
        double value = constant_narrow(expr->type, expr->real);
        row->lanes[0] = (Interval){.real = {value, value}};
        return row;
    }
    case EXPR_AXIS:
        points->axes[expr->index]->users++;
        return points->axes[expr->index];
    case EXPR_READ:
        return evaluate_read(evaluator, points, expr, mask);
    case EXPR_CAST:
        return evaluate_cast(evaluator, points, expr, mask, loose);
    case EXPR_BITS:
        return evaluate_bits(evaluator, points, expr, mask);
    case EXPR_SELECT:
        return evaluate_select(evaluator, points, expr, mask, loose);
    default:
        return expr->op == OP_BOTH || expr->op == OP_EITHER
                   ? evaluate_logic(evaluator, points, expr, mask)
                   : evaluate_apply(evaluator, points, expr, mask, loose);
    }
}

Row *evaluate_row(Evaluator *evaluator, const Points *points, const Expr *expr, const Mask *mask)
{
    return evaluate(evaluator, points, expr, mask, false);
}

Row *evaluate_body(Evaluator *evaluator, const Points *points, const Mask *mask)
{
    const Tensor *tensor = points->tensor;
    return evaluate(evaluator, points, tensor->body, mask, tensor->reducer == REDUCE_SUM);
}
