/* Shows that linear inequalities over integers, joined by "and" and "or", have no solution. It is
 * sound but not complete: failing to refute a formula says nothing about it. */
#pragma once

#include "workload/constant.h"

enum { MAX_UNKNOWNS = 48 };

/* constant + the sum of times[i] * unknown i */
typedef struct {
    Int128 constant;
    Int128 times[MAX_UNKNOWNS];
} LinearSum;

typedef struct {
    Int128 low, high;
    bool is_product;
    int factors[2]; /* other unknowns */
} Unknown;

typedef enum { FORMULA_NOT_NEGATIVE, FORMULA_AND, FORMULA_OR } FormulaKind;

/* NULL is the formula that always holds. */
typedef struct Formula {
    FormulaKind kind;
    const LinearSum *sum;
    const struct Formula *left, *right;
} Formula;

typedef struct {
    Arena *arena;
    Unknown unknowns[MAX_UNKNOWNS];
    int count;
    int64_t work, work_limit;
} Solver;

/* *result = left * left_times + right * right_times, unless that is too large to hold. */
bool solver_combine(const Solver *solver, LinearSum *result, const LinearSum *left,
                    Int128 left_times, const LinearSum *right, Int128 right_times);

/* The unknown that is the product of two others, or -1. */
int solver_find_product(const Solver *solver, int left, int right);

/* Alternatives are tried from the left, so what matters most should come first. */
bool solver_refutes(Solver *solver, const Formula *formula);
