/* Proves a claim by giving its opposite to the solver, with what is known at the site.
 *
 * An integer expression becomes a linear sum. Whatever is not linear becomes an unknown, bounded by
 * interval arithmetic and, where the operation allows, tied to its operands by a fact. Facts only
 * define their unknown, so they hold whether or not the expression is evaluated. */
#include "workload/prove.h"

#include "workload/solver.h"

#include <string.h>

typedef struct {
    const Expr *expr;
    LinearExpr sum;
} Known;

typedef struct {
    LinearExpr dividend, divisor, quotient;
} Division;

typedef struct {
    Solver solver;
    SpanScope *scope;
    const Claim *facts;
    /* Equal expressions and equal divisions must get the same unknown. */
    LIST(Known) known;
    LIST(Division) divisions;
} Prover;

static LinearExpr translate(Prover *prover, const Expr *expr);
static const Claim *truth(Prover *prover, const Expr *condition, bool holds);

static void add_fact(Prover *prover, const Claim *fact)
{
    prover->facts = claim_and(&prover->solver, prover->facts, fact);
}

static LinearExpr unknown_for(Prover *prover, const Expr *expr)
{
    Span span = span_of(prover->scope, expr);
    LinearExpr sum = span.low == span.high ? sum_constant(&prover->solver, span.low)
                                           : sum_new_unknown(&prover->solver, span.low, span.high);
    PUSH(prover->solver.arena, prover->known, (Known){expr, sum});
    return sum;
}

/* An unknown that is `first` in one case and `second` in the other. */
static LinearExpr choice(Prover *prover, const Expr *expr, const Claim *one_case, LinearExpr first,
                         const Claim *other_case, LinearExpr second)
{
    Solver *solver = &prover->solver;
    LinearExpr result = unknown_for(prover, expr);
    one_case = claim_and(solver, one_case, claim_compare(solver, result, OP_EQ, first));
    other_case = claim_and(solver, other_case, claim_compare(solver, result, OP_EQ, second));
    add_fact(prover, claim_or(solver, one_case, other_case));
    return result;
}

/* The value of an operation whose result, before wrapping, is `exact`. */
static LinearExpr wrapped(Prover *prover, const Expr *expr, LinearExpr exact)
{
    Solver *solver = &prover->solver;
    Span limits = span_of_type(expr->type);
    Unknown bounds = sum_bounds(solver, exact);
    if (bounds.low >= limits.low && bounds.high <= limits.high)
        return exact;
    LinearExpr result = unknown_for(prover, expr);
    const Claim *fact = claim_compare(solver, result, OP_EQ, exact);
    if (bounds.low < limits.low)
        fact = claim_or(solver, claim_compare_to(solver, exact, OP_LT, limits.low), fact);
    if (bounds.high > limits.high)
        fact = claim_or(solver, claim_compare_to(solver, exact, OP_GT, limits.high), fact);
    add_fact(prover, fact);
    return result;
}

static LinearExpr rest_of(Solver *solver, Division division)
{
    return sum_plus(solver, division.dividend, -1,
                    sum_product(solver, division.divisor, division.quotient));
}

/* The quotient is the language's, except that it is taken to be 0 for a negative divisor. */
static Division divide(Prover *prover, LinearExpr dividend, LinearExpr divisor)
{
    Solver *solver = &prover->solver;
    for (int i = 0; i < prover->divisions.count; i++) {
        Division known = prover->divisions.items[i];
        if (memcmp(known.dividend, dividend, sizeof *dividend) == 0 &&
            memcmp(known.divisor, divisor, sizeof *divisor) == 0)
            return known;
    }
    Unknown bounds = sum_bounds(solver, dividend);
    Int128 least = sum_bounds(solver, divisor).low;
    Int128 step = least > 0 ? least : 1;
    Division division = {dividend, divisor,
                         sum_new_unknown(solver,
                                         bounds.low < 0 ? FLOOR_QUOTIENT(bounds.low, step) : 0,
                                         bounds.high > 0 ? bounds.high / step : 0)};
    LinearExpr rest = rest_of(solver, division);
    const Claim *fact = claim_and(solver, claim_compare_to(solver, rest, OP_GE, 0),
                                  claim_compare(solver, rest, OP_LT, divisor));
    if (least <= 0)
        fact = claim_or(solver,
                        claim_and(solver, claim_compare_to(solver, divisor, OP_LE, 0),
                                  claim_compare_to(solver, division.quotient, OP_EQ, 0)),
                        fact);
    add_fact(prover, fact);
    PUSH(solver->arena, prover->divisions, division);
    return division;
}

static LinearExpr translate_division(Prover *prover, const Expr *expr, bool remainder,
                                     LinearExpr dividend, LinearExpr divisor)
{
    Solver *solver = &prover->solver;
    Division division = divide(prover, dividend, divisor);
    LinearExpr value = remainder ? rest_of(solver, division) : division.quotient;
    if (sum_bounds(solver, divisor).low >= (remainder ? 1 : 0))
        return value;
    LinearExpr result = unknown_for(prover, expr);
    add_fact(prover, claim_or(solver, claim_compare_to(solver, divisor, OP_LE, 0),
                              claim_compare(solver, result, OP_EQ, value)));
    return result;
}

static LinearExpr translate_extreme(Prover *prover, const Expr *expr, Op order, LinearExpr left,
                                    LinearExpr right)
{
    Solver *solver = &prover->solver;
    LinearExpr result = choice(prover, expr, NULL, left, NULL, right);
    add_fact(prover, claim_compare(solver, result, order, left));
    add_fact(prover, claim_compare(solver, result, order, right));
    return result;
}

static bool is_bit(Prover *prover, LinearExpr sum)
{
    Unknown bounds = sum_bounds(&prover->solver, sum);
    return bounds.low == 0 && bounds.high == 1;
}

static LinearExpr translate_product(Prover *prover, const Expr *expr, LinearExpr left,
                                    LinearExpr right)
{
    Solver *solver = &prover->solver;
    if (sum_is_constant(solver, left) || sum_is_constant(solver, right) ||
        !(is_bit(prover, left) || is_bit(prover, right)))
        return wrapped(prover, expr, sum_product(solver, left, right));
    LinearExpr bit = is_bit(prover, left) ? left : right;
    return choice(prover, expr, claim_compare_to(solver, bit, OP_LE, 0), sum_constant(solver, 0),
                  claim_compare_to(solver, bit, OP_GE, 1), bit == left ? right : left);
}

static bool is_power_of_two(Int128 value)
{
    return value > 0 && (value & (value - 1)) == 0;
}

static LinearExpr translate_and(Prover *prover, const Expr *expr, LinearExpr left, LinearExpr right)
{
    Solver *solver = &prover->solver;
    LinearExpr mask = sum_is_constant(solver, left) ? left : right;
    LinearExpr value = mask == left ? right : left;
    if (sum_is_constant(solver, mask) && is_power_of_two(mask->constant + 1))
        return rest_of(solver, divide(prover, value, sum_constant(solver, mask->constant + 1)));
    if (sum_is_constant(solver, mask) && is_power_of_two(-mask->constant))
        return sum_plus(
            solver, value, -1,
            rest_of(solver, divide(prover, value, sum_constant(solver, -mask->constant))));
    if (is_bit(prover, left) && is_bit(prover, right))
        return translate_extreme(prover, expr, OP_LE, left, right);
    return unknown_for(prover, expr);
}

static LinearExpr translate_shift(Prover *prover, const Expr *expr, LinearExpr value,
                                  LinearExpr count)
{
    Solver *solver = &prover->solver;
    if (!sum_is_constant(solver, count))
        return unknown_for(prover, expr);
    LinearExpr power = sum_constant(solver, (Int128)1 << (int)(count->constant & 63));
    if (expr->op == OP_SHR)
        return divide(prover, value, power).quotient;
    return wrapped(prover, expr, sum_product(solver, power, value));
}

static LinearExpr translate_magnitude(Prover *prover, const Expr *expr, LinearExpr value)
{
    Solver *solver = &prover->solver;
    if (span_of(prover->scope, expr).low < 0) /* it may wrap */
        return unknown_for(prover, expr);
    return translate_extreme(prover, expr, OP_GE, value,
                             sum_plus(solver, sum_constant(solver, 0), -1, value));
}

static LinearExpr translate_operation(Prover *prover, const Expr *expr)
{
    Solver *solver = &prover->solver;
    LinearExpr left = translate(prover, expr->operands[0]);
    LinearExpr right = expr->count > 1 ? translate(prover, expr->operands[1]) : left;
    switch (expr->op) {
    case OP_ADD:
        return wrapped(prover, expr, sum_plus(solver, left, 1, right));
    case OP_SUB:
        return wrapped(prover, expr, sum_plus(solver, left, -1, right));
    case OP_NEG:
        return wrapped(prover, expr, sum_plus(solver, sum_constant(solver, 0), -1, left));
    case OP_MUL:
        return translate_product(prover, expr, left, right);
    case OP_DIV:
    case OP_MOD:
        return translate_division(prover, expr, expr->op == OP_MOD, left, right);
    case OP_MIN:
        return translate_extreme(prover, expr, OP_LE, left, right);
    case OP_MAX:
        return translate_extreme(prover, expr, OP_GE, left, right);
    case OP_ABS:
        return translate_magnitude(prover, expr, left);
    case OP_SHL:
    case OP_SHR:
        return translate_shift(prover, expr, left, right);
    case OP_AND:
        return translate_and(prover, expr, left, right);
    default:
        if (expr->op == OP_OR && is_bit(prover, left) && is_bit(prover, right))
            return translate_extreme(prover, expr, OP_GE, left, right);
        return unknown_for(prover, expr);
    }
}

static LinearExpr translate_choice(Prover *prover, const Expr *expr, const Expr *condition,
                                   LinearExpr first, LinearExpr second)
{
    const Claim *holds = truth(prover, condition, true);
    const Claim *fails = truth(prover, condition, false);
    return choice(prover, expr, holds, first, fails, second);
}

static LinearExpr translate(Prover *prover, const Expr *expr)
{
    Solver *solver = &prover->solver;
    if (expr->kind == EXPR_INTEGER || solver->overflowed)
        return sum_constant(solver, expr->integer);
    for (int i = 0; i < prover->known.count; i++)
        if (tree_equal(prover->known.items[i].expr, expr))
            return prover->known.items[i].sum;
    if (tree_is_truth(expr))
        return translate_choice(prover, expr, expr, sum_constant(solver, 1),
                                sum_constant(solver, 0));
    if (expr->kind == EXPR_SELECT) {
        LinearExpr first = translate(prover, expr->operands[1]);
        LinearExpr second = translate(prover, expr->operands[2]);
        return translate_choice(prover, expr, expr->operands[0], first, second);
    }
    if (expr->kind == EXPR_APPLY)
        return translate_operation(prover, expr);
    if (expr->kind == EXPR_CAST && !type_info[expr->operands[0]->type].is_float)
        return wrapped(prover, expr, translate(prover, expr->operands[0]));
    return unknown_for(prover, expr);
}

static const Claim *comparison(Prover *prover, const Expr *left, Op op, const Expr *right,
                               bool holds)
{
    static const Op opposite[OP_COUNT] = {[OP_LT] = OP_GE, [OP_LE] = OP_GT, [OP_GT] = OP_LE,
                                          [OP_GE] = OP_LT, [OP_EQ] = OP_NE, [OP_NE] = OP_EQ};
    if (type_info[left->type].is_float)
        return NULL;
    LinearExpr first = translate(prover, left);
    LinearExpr second = translate(prover, right);
    return claim_compare(&prover->solver, first, holds ? op : opposite[op], second);
}

/* A claim that follows from the condition's being true, or false. */
static const Claim *truth(Prover *prover, const Expr *condition, bool holds)
{
    static const Expr zero = {.kind = EXPR_INTEGER, .type = TYPE_I64};
    if (prover->solver.overflowed)
        return NULL;
    if (!tree_is_truth(condition))
        return comparison(prover, condition, OP_NE, &zero, holds);
    const Expr *left = condition->operands[0];
    if (op_compares(condition->op))
        return comparison(prover, left, condition->op, condition->operands[1], holds);
    if (condition->op == OP_NOT)
        return truth(prover, left, !holds);
    const Claim *first = truth(prover, left, holds);
    const Claim *second = truth(prover, condition->operands[1], holds);
    return (condition->op == OP_BOTH) == holds ? claim_and(&prover->solver, first, second)
                                               : claim_or(&prover->solver, first, second);
}

/* A premise that is too large is left out, which can only make the proof fail. */
static void assume(Prover *prover, const Expr *condition, bool holds)
{
    Prover before = *prover;
    add_fact(prover, truth(prover, condition, holds));
    if (prover->solver.overflowed) {
        before.solver.work = prover->solver.work;
        *prover = before;
    }
}

static void assume_loops(Prover *prover, const ProofSite *site)
{
    Arena *arena = prover->solver.arena;
    for (int i = 0; i < site->axis_count; i++) {
        Expr *extent = site->tensor->axes[i].extent;
        if (extent->kind == EXPR_INTEGER) /* the axis's span says as much */
            continue;
        Expr *axis = tree_node(arena, EXPR_AXIS, TYPE_I64, 0, extent->position);
        axis->index = i;
        assume(prover, tree_apply(arena, OP_LT, TYPE_I64, axis, extent, extent->position), true);
    }
}

bool site_proves(ProofSite *site, const Expr *left, Op op, const Expr *right)
{
    Expr *operands[] = {(Expr *)left, (Expr *)right};
    Expr claim = {.kind = EXPR_APPLY, .type = TYPE_I64, .op = op, .count = 2, .operands = operands};
    if (span_truth(&site->scope, &claim) == SURELY)
        return true;
    if (site->scope.work > site->work_limit)
        return false;
    Arena scratch = {0};
    Prover prover = {.solver = {.arena = &scratch, .work_limit = WORK_FOR_ONE_CLAIM},
                     .scope = &site->scope};
    assume(&prover, &claim, false);
    assume_loops(&prover, site);
    /* Most claims need no condition, and each one makes the solver's work harder. */
    bool proven = solver_refutes(&prover.solver, prover.facts);
    if (!proven && site->path) {
        for (const PathCondition *path = site->path; path; path = path->outer)
            assume(&prover, path->condition, path->holds);
        proven = solver_refutes(&prover.solver, prover.facts);
    }
    site->scope.work += prover.solver.work;
    arena_free(&scratch);
    return proven;
}
