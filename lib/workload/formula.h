/* Writing sums and formulas for the solver. */
#pragma once

#include "workload/solver.h"

typedef struct {
    Solver solver;
    /* Set when unknowns run out or a number is too large. What was built since means nothing. */
    bool overflowed;
} FormulaWriter;

typedef const LinearSum *Sum;

Sum sum_constant(FormulaWriter *writer, Int128 value);
Sum sum_new_unknown(FormulaWriter *writer, Int128 low, Int128 high);
Sum sum_plus(FormulaWriter *writer, Sum left, Int128 times, Sum right); /* left + times * right */
Sum sum_product(FormulaWriter *writer, Sum left, Sum right);

bool sum_is_constant(const FormulaWriter *writer, Sum sum);
/* The least and greatest values that the unknowns' own bounds allow. */
Unknown sum_bounds(FormulaWriter *writer, Sum sum);

const Formula *formula_and(FormulaWriter *writer, const Formula *left, const Formula *right);
const Formula *formula_or(FormulaWriter *writer, const Formula *left, const Formula *right);
/* `op` is a comparison. */
const Formula *formula_compare(FormulaWriter *writer, Sum left, Op op, Sum right);
const Formula *formula_compare_to(FormulaWriter *writer, Sum left, Op op, Int128 right);
