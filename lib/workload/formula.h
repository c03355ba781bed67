/* Writing sums and formulas for the solver. */
#pragma once

#include "workload/solver.h"

typedef struct {
    Solver solver;
    /* Set when unknowns run out or a number is too large. What was built since means nothing. */
    bool overflowed;
} FormulaWriter;

/* A linear sum that is finished, and so can be shared. */
typedef const LinearSum *LinearExpr;

LinearExpr sum_constant(FormulaWriter *writer, Int128 value);
LinearExpr sum_new_unknown(FormulaWriter *writer, Int128 low, Int128 high);
LinearExpr sum_plus(FormulaWriter *writer, LinearExpr left, Int128 times,
                    LinearExpr right); /* left + times * right */
LinearExpr sum_product(FormulaWriter *writer, LinearExpr left, LinearExpr right);

bool sum_is_constant(const FormulaWriter *writer, LinearExpr sum);
/* The least and greatest values that the unknowns' own bounds allow. */
Unknown sum_bounds(FormulaWriter *writer, LinearExpr sum);

const Formula *formula_and(FormulaWriter *writer, const Formula *left, const Formula *right);
const Formula *formula_or(FormulaWriter *writer, const Formula *left, const Formula *right);
/* `op` is a comparison. */
const Formula *formula_compare(FormulaWriter *writer, LinearExpr left, Op op, LinearExpr right);
const Formula *formula_compare_to(FormulaWriter *writer, LinearExpr left, Op op, Int128 right);
