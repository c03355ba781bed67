/* Splits cases, and refutes each by Fourier-Motzkin elimination, rounding as integers allow.
 * Dropping an inequality is always safe, so that is what happens to any that is too large. */
#include "workload/solver.h"

#include <string.h>

enum { MAX_ROWS = 400, MAX_SPLITS = 200 };

typedef struct Chain {
    const Claim *claim;
    const struct Chain *next;
} Chain;

typedef struct {
    const Chain *inequalities, *alternatives;
    int splits;
} Case;

/* Each row is a sum that is not negative. */
typedef struct {
    Solver *solver;
    LinearSum *rows[MAX_ROWS]; /* allocated as they are first needed, and reused */
    int count;
    bool contradicted;
} System;

static Int128 magnitude(Int128 value)
{
    return value < 0 ? -value : value;
}

static bool combine_numbers(Int128 *result, Int128 left, Int128 left_times, Int128 right,
                            Int128 right_times)
{
    const Int128 limit = (Int128)1 << 120;
    return !__builtin_mul_overflow(left, left_times, &left) &&
           !__builtin_mul_overflow(right, right_times, &right) &&
           !__builtin_add_overflow(left, right, result) && -limit < *result && *result < limit;
}

bool solver_combine(const Solver *solver, LinearSum *result, const LinearSum *left,
                    Int128 left_times, const LinearSum *right, Int128 right_times)
{
    for (int i = 0; i < solver->count; i++)
        if (!combine_numbers(&result->times[i], left->times[i], left_times, right->times[i],
                             right_times))
            return false;
    return combine_numbers(&result->constant, left->constant, left_times, right->constant,
                           right_times);
}

int solver_find_product(const Solver *solver, int left, int right)
{
    for (int i = 0; i < solver->count; i++) {
        const int *factors = solver->unknowns[i].factors;
        if (solver->unknowns[i].is_product && ((factors[0] == left && factors[1] == right) ||
                                               (factors[0] == right && factors[1] == left)))
            return i;
    }
    return -1;
}

static Int128 common_factor(const LinearSum *row, int count)
{
    Int128 factor = 0;
    for (int i = 0; i < count && factor != 1; i++) {
        for (Int128 other = magnitude(row->times[i]); other != 0;) {
            Int128 rest = factor % other;
            factor = other;
            other = rest;
        }
    }
    return factor;
}

static void add_row(System *system, LinearSum row)
{
    Solver *solver = system->solver;
    solver->work += solver->count + system->count;
    Int128 factor = common_factor(&row, solver->count);
    if (factor == 0) {
        system->contradicted |= row.constant < 0;
        return;
    }
    for (int i = 0; factor > 1 && i < solver->count; i++)
        row.times[i] /= factor;
    row.constant = FLOOR_QUOTIENT(row.constant, factor);
    for (int i = 0; i < system->count; i++) {
        LinearSum *known = system->rows[i];
        if (memcmp(known->times, row.times, (size_t)solver->count * sizeof *row.times) == 0) {
            known->constant = row.constant < known->constant ? row.constant : known->constant;
            return;
        }
    }
    if (system->count == MAX_ROWS)
        return;
    if (!system->rows[system->count])
        system->rows[system->count] = NEW(solver->arena, LinearSum);
    *system->rows[system->count++] = row;
}

/* Adds row * factor, if each of its products is an unknown. */
static void add_multiple(System *system, const LinearSum *row, int factor)
{
    LinearSum multiple = {0};
    multiple.times[factor] = row->constant;
    for (int i = 0; i < system->solver->count; i++) {
        if (row->times[i] == 0)
            continue;
        int product = solver_find_product(system->solver, i, factor);
        if (product < 0)
            return;
        multiple.times[product] = row->times[i];
    }
    add_row(system, multiple);
}

/* From i < M and N >= 0 follows i * N <= M * N - N, which flattened indices need. */
static void relate_products(System *system)
{
    const Solver *solver = system->solver;
    bool is_factor[MAX_UNKNOWNS] = {false};
    for (int i = 0; i < solver->count; i++)
        for (int side = 0; side < 2 && solver->unknowns[i].is_product; side++)
            is_factor[solver->unknowns[i].factors[side]] = true;
    for (int factor = 0; factor < solver->count; factor++)
        if (is_factor[factor] && solver->unknowns[factor].low >= 0)
            for (int i = system->count - 1; i >= 0; i--)
                add_multiple(system, system->rows[i], factor);
}

/* The unknown that makes the fewest new rows, or -1 if none is left. Those that lose nothing to
 * rounding, having a coefficient of 1 on one side, go first. */
static int cheapest_unknown(const System *system)
{
    int best = -1;
    int best_cost = 0;
    for (int unknown = 0; unknown < system->solver->count; unknown++) {
        int rows[2] = {0, 0};
        bool scaled[2] = {false, false};
        for (int i = 0; i < system->count; i++) {
            Int128 times = system->rows[i]->times[unknown];
            rows[times > 0] += times != 0;
            scaled[times > 0] |= magnitude(times) > 1;
        }
        int cost = (rows[0] * rows[1]) - rows[0] - rows[1] + (scaled[0] && scaled[1] ? 64 : 0);
        if (rows[0] + rows[1] > 0 && (best < 0 || cost < best_cost)) {
            best = unknown;
            best_cost = cost;
        }
    }
    return best;
}

static void eliminate(System *system, int unknown)
{
    Solver *solver = system->solver;
    int before = system->count;
    LinearSum combined = {0};
    for (int i = 0; i < before && solver->work < solver->work_limit; i++) {
        const LinearSum *lower = system->rows[i];
        for (int j = 0; lower->times[unknown] > 0 && j < before; j++) {
            const LinearSum *upper = system->rows[j];
            if (upper->times[unknown] < 0 &&
                solver_combine(solver, &combined, lower, -upper->times[unknown], upper,
                               lower->times[unknown]))
                add_row(system, combined);
        }
    }
    for (int i = system->count - 1; i >= 0; i--) {
        LinearSum *row = system->rows[i];
        if (row->times[unknown] != 0) {
            system->rows[i] = system->rows[--system->count];
            system->rows[system->count] = row;
        }
    }
}

static bool contradictory(System *system, const Chain *inequalities)
{
    Solver *solver = system->solver;
    system->count = 0;
    system->contradicted = false;
    for (int i = 0; i < 2 * solver->count; i++) {
        const Unknown *unknown = &solver->unknowns[i / 2];
        LinearSum end = {.constant = i % 2 ? unknown->high : -unknown->low};
        end.times[i / 2] = i % 2 ? -1 : 1;
        add_row(system, end);
    }
    for (; inequalities; inequalities = inequalities->next)
        add_row(system, *inequalities->claim->sum);
    relate_products(system);
    while (!system->contradicted) {
        int unknown = cheapest_unknown(system);
        if (unknown < 0)
            return false;
        eliminate(system, unknown);
    }
    return true;
}

static void assume(Arena *arena, Case *assumed, const Claim *claim)
{
    for (; claim && claim->kind == CLAIM_AND; claim = claim->left)
        assume(arena, assumed, claim->right);
    if (!claim)
        return;
    const Chain **chain = claim->kind == CLAIM_OR ? &assumed->alternatives : &assumed->inequalities;
    Chain *link = NEW(arena, Chain);
    *link = (Chain){claim, *chain};
    *chain = link;
}

static bool refutes(System *system, Case assumed, const Claim *claim)
{
    Solver *solver = system->solver;
    if (solver->work >= solver->work_limit || assumed.splits++ == MAX_SPLITS)
        return false;
    assume(solver->arena, &assumed, claim);
    if (contradictory(system, assumed.inequalities))
        return true;
    if (!assumed.alternatives)
        return false;
    const Claim *either = assumed.alternatives->claim;
    assumed.alternatives = assumed.alternatives->next;
    return refutes(system, assumed, either->left) && refutes(system, assumed, either->right);
}

bool solver_refutes(Solver *solver, const Claim *claim)
{
    System system = {.solver = solver};
    return refutes(&system, (Case){0}, claim);
}
