#include "workload/formula.h"

/* Making a sum takes about as long as this many steps of the solver. */
enum { SUM_WORK = 100 };

static LinearSum *new_sum(FormulaWriter *writer)
{
    writer->solver.work += SUM_WORK;
    writer->overflowed |= writer->solver.work > writer->solver.work_limit;
    return NEW(writer->solver.arena, LinearSum);
}

LinearExpr sum_constant(FormulaWriter *writer, Int128 value)
{
    LinearSum *sum = new_sum(writer);
    sum->constant = value;
    return sum;
}

static LinearExpr unknown_sum(FormulaWriter *writer, int unknown)
{
    LinearSum *sum = new_sum(writer);
    sum->times[unknown] = 1;
    return sum;
}

static LinearExpr add_unknown(FormulaWriter *writer, Unknown unknown)
{
    Solver *solver = &writer->solver;
    writer->overflowed |= solver->count == MAX_UNKNOWNS;
    if (writer->overflowed)
        return sum_constant(writer, 0);
    solver->unknowns[solver->count] = unknown;
    return unknown_sum(writer, solver->count++);
}

LinearExpr sum_new_unknown(FormulaWriter *writer, Int128 low, Int128 high)
{
    return add_unknown(writer, (Unknown){.low = low, .high = high});
}

LinearExpr sum_plus(FormulaWriter *writer, LinearExpr left, Int128 times, LinearExpr right)
{
    LinearSum *sum = new_sum(writer);
    writer->overflowed |= !solver_combine(&writer->solver, sum, left, 1, right, times);
    return writer->overflowed ? left : sum;
}

/* Small enough that a sum with a term for every unknown cannot overflow. */
static Int128 multiplied(FormulaWriter *writer, Int128 left, Int128 right)
{
    const Int128 limit = (Int128)1 << 118;
    Int128 product = 0;
    writer->overflowed |=
        __builtin_mul_overflow(left, right, &product) || product > limit || product < -limit;
    return writer->overflowed ? 0 : product;
}

static LinearExpr unknown_product(FormulaWriter *writer, int left, int right)
{
    int known = solver_find_product(&writer->solver, left, right);
    if (known >= 0)
        return unknown_sum(writer, known);
    const Unknown *first = &writer->solver.unknowns[left];
    const Unknown *second = &writer->solver.unknowns[right];
    Unknown product = {.is_product = true, .factors = {left, right}};
    for (int corner = 0; corner < 4; corner++) {
        Int128 value = multiplied(writer, corner & 1 ? first->high : first->low,
                                  corner & 2 ? second->high : second->low);
        product.low = corner == 0 || value < product.low ? value : product.low;
        product.high = corner == 0 || value > product.high ? value : product.high;
    }
    return add_unknown(writer, product);
}

LinearExpr sum_product(FormulaWriter *writer, LinearExpr left, LinearExpr right)
{
    int count = writer->solver.count;
    LinearExpr product = sum_plus(writer, sum_constant(writer, 0), left->constant, right);
    for (int i = 0; i < count; i++) {
        if (left->times[i] == 0)
            continue;
        product = sum_plus(writer, product, multiplied(writer, left->times[i], right->constant),
                           unknown_sum(writer, i));
        for (int j = 0; j < count && !writer->overflowed; j++)
            if (right->times[j] != 0)
                product =
                    sum_plus(writer, product, multiplied(writer, left->times[i], right->times[j]),
                             unknown_product(writer, i, j));
    }
    return product;
}

bool sum_is_constant(const FormulaWriter *writer, LinearExpr sum)
{
    for (int i = 0; i < writer->solver.count; i++)
        if (sum->times[i] != 0)
            return false;
    return true;
}

Unknown sum_bounds(FormulaWriter *writer, LinearExpr sum)
{
    Unknown bounds = {.low = sum->constant, .high = sum->constant};
    for (int i = 0; i < writer->solver.count; i++) {
        const Unknown *unknown = &writer->solver.unknowns[i];
        Int128 times = sum->times[i];
        bounds.low += multiplied(writer, times, times > 0 ? unknown->low : unknown->high);
        bounds.high += multiplied(writer, times, times > 0 ? unknown->high : unknown->low);
    }
    return bounds;
}

static const Formula *new_formula(FormulaWriter *writer, Formula formula)
{
    return arena_copy(writer->solver.arena, &formula, sizeof formula);
}

const Formula *formula_and(FormulaWriter *writer, const Formula *left, const Formula *right)
{
    if (!left || !right)
        return left ? left : right;
    return new_formula(writer, (Formula){FORMULA_AND, .left = left, .right = right});
}

const Formula *formula_or(FormulaWriter *writer, const Formula *left, const Formula *right)
{
    if (!left || !right)
        return NULL;
    return new_formula(writer, (Formula){FORMULA_OR, .left = left, .right = right});
}

/* left >= right + gap */
static const Formula *exceeds(FormulaWriter *writer, LinearExpr left, LinearExpr right, int gap)
{
    LinearExpr margin = sum_plus(writer, left, -1, right);
    margin = sum_plus(writer, margin, -1, sum_constant(writer, gap));
    return new_formula(writer, (Formula){FORMULA_NOT_NEGATIVE, .sum = margin});
}

const Formula *formula_compare(FormulaWriter *writer, LinearExpr left, Op op, LinearExpr right)
{
    switch (op) {
    case OP_LT:
        return exceeds(writer, right, left, 1);
    case OP_LE:
        return exceeds(writer, right, left, 0);
    case OP_GT:
        return exceeds(writer, left, right, 1);
    case OP_GE:
        return exceeds(writer, left, right, 0);
    case OP_EQ:
        return formula_and(writer, exceeds(writer, left, right, 0),
                           exceeds(writer, right, left, 0));
    default:
        return formula_or(writer, exceeds(writer, left, right, 1), exceeds(writer, right, left, 1));
    }
}

const Formula *formula_compare_to(FormulaWriter *writer, LinearExpr left, Op op, Int128 right)
{
    return formula_compare(writer, left, op, sum_constant(writer, right));
}
