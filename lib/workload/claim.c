/* Writing sums and claims for the solver. */
#include "workload/solver.h"

/* Making a sum takes about as long as this many steps of the solver. */
enum { SUM_WORK = 100 };

static LinearSum *new_sum(Solver *solver)
{
    solver->work += SUM_WORK;
    solver->overflowed |= solver->work > solver->work_limit;
    return NEW(solver->arena, LinearSum);
}

LinearExpr sum_constant(Solver *solver, Int128 value)
{
    LinearSum *sum = new_sum(solver);
    sum->constant = value;
    return sum;
}

static LinearExpr unknown_sum(Solver *solver, int unknown)
{
    LinearSum *sum = new_sum(solver);
    sum->times[unknown] = 1;
    return sum;
}

static LinearExpr add_unknown(Solver *solver, Unknown unknown)
{
    solver->overflowed |= solver->count == MAX_UNKNOWNS;
    if (solver->overflowed)
        return sum_constant(solver, 0);
    solver->unknowns[solver->count] = unknown;
    return unknown_sum(solver, solver->count++);
}

LinearExpr sum_new_unknown(Solver *solver, Int128 low, Int128 high)
{
    return add_unknown(solver, (Unknown){.low = low, .high = high});
}

LinearExpr sum_plus(Solver *solver, LinearExpr left, Int128 times, LinearExpr right)
{
    LinearSum *sum = new_sum(solver);
    solver->overflowed |= !solver_combine(solver, sum, left, 1, right, times);
    return solver->overflowed ? left : sum;
}

/* Small enough that a sum with a term for every unknown cannot overflow. */
static Int128 multiplied(Solver *solver, Int128 left, Int128 right)
{
    const Int128 limit = (Int128)1 << 118;
    Int128 product = 0;
    solver->overflowed |=
        __builtin_mul_overflow(left, right, &product) || product > limit || product < -limit;
    return solver->overflowed ? 0 : product;
}

static LinearExpr unknown_product(Solver *solver, int left, int right)
{
    int known = solver_find_product(solver, left, right);
    if (known >= 0)
        return unknown_sum(solver, known);
    const Unknown *first = &solver->unknowns[left];
    const Unknown *second = &solver->unknowns[right];
    Unknown product = {.is_product = true, .factors = {left, right}};
    for (int corner = 0; corner < 4; corner++) {
        Int128 value = multiplied(solver, corner & 1 ? first->high : first->low,
                                  corner & 2 ? second->high : second->low);
        product.low = corner == 0 || value < product.low ? value : product.low;
        product.high = corner == 0 || value > product.high ? value : product.high;
    }
    return add_unknown(solver, product);
}

LinearExpr sum_product(Solver *solver, LinearExpr left, LinearExpr right)
{
    int count = solver->count;
    LinearExpr product = sum_plus(solver, sum_constant(solver, 0), left->constant, right);
    for (int i = 0; i < count; i++) {
        if (left->times[i] == 0)
            continue;
        product = sum_plus(solver, product, multiplied(solver, left->times[i], right->constant),
                           unknown_sum(solver, i));
        for (int j = 0; j < count && !solver->overflowed; j++)
            if (right->times[j] != 0)
                product =
                    sum_plus(solver, product, multiplied(solver, left->times[i], right->times[j]),
                             unknown_product(solver, i, j));
    }
    return product;
}

bool sum_is_constant(const Solver *solver, LinearExpr sum)
{
    for (int i = 0; i < solver->count; i++)
        if (sum->times[i] != 0)
            return false;
    return true;
}

Unknown sum_bounds(Solver *solver, LinearExpr sum)
{
    Unknown bounds = {.low = sum->constant, .high = sum->constant};
    for (int i = 0; i < solver->count; i++) {
        const Unknown *unknown = &solver->unknowns[i];
        Int128 times = sum->times[i];
        bounds.low += multiplied(solver, times, times > 0 ? unknown->low : unknown->high);
        bounds.high += multiplied(solver, times, times > 0 ? unknown->high : unknown->low);
    }
    return bounds;
}

static const Claim *new_formula(Solver *solver, Claim claim)
{
    return arena_copy(solver->arena, &claim, sizeof claim);
}

const Claim *claim_and(Solver *solver, const Claim *left, const Claim *right)
{
    if (!left || !right)
        return left ? left : right;
    return new_formula(solver, (Claim){CLAIM_AND, .left = left, .right = right});
}

const Claim *claim_or(Solver *solver, const Claim *left, const Claim *right)
{
    if (!left || !right)
        return NULL;
    return new_formula(solver, (Claim){CLAIM_OR, .left = left, .right = right});
}

/* left >= right + gap */
static const Claim *exceeds(Solver *solver, LinearExpr left, LinearExpr right, int gap)
{
    LinearExpr margin = sum_plus(solver, left, -1, right);
    margin = sum_plus(solver, margin, -1, sum_constant(solver, gap));
    return new_formula(solver, (Claim){CLAIM_NOT_NEGATIVE, .sum = margin});
}

const Claim *claim_compare(Solver *solver, LinearExpr left, Op op, LinearExpr right)
{
    int gap = !(comparison_orders[op] & ORDER_EQUAL);
    if (op != OP_EQ && op != OP_NE)
        return op == OP_LT || op == OP_LE ? exceeds(solver, right, left, gap)
                                          : exceeds(solver, left, right, gap);
    const Claim *above = exceeds(solver, left, right, gap);
    const Claim *below = exceeds(solver, right, left, gap);
    return op == OP_EQ ? claim_and(solver, above, below) : claim_or(solver, above, below);
}

const Claim *claim_compare_to(Solver *solver, LinearExpr left, Op op, Int128 right)
{
    return claim_compare(solver, left, op, sum_constant(solver, right));
}
