/* Shows that linear inequalities over integers, joined by "and" and "or", have no solution. It is
 * sound but not complete: failing to refute a claim says nothing about it. */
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

typedef enum { CLAIM_NOT_NEGATIVE, CLAIM_AND, CLAIM_OR } ClaimKind;

/* NULL is the claim that always holds. */
typedef struct Claim {
    ClaimKind kind;
    const LinearSum *sum;
    const struct Claim *left, *right;
} Claim;

typedef struct {
    Arena *arena;
    Unknown unknowns[MAX_UNKNOWNS];
    int count;
    int64_t work, work_limit;
    /* Set when unknowns run out or a number is too large. What was built since means nothing. */
    bool overflowed;
} Solver;

/* *result = left * left_times + right * right_times, unless that is too large to hold. */
bool solver_combine(const Solver *solver, LinearSum *result, const LinearSum *left,
                    Int128 left_times, const LinearSum *right, Int128 right_times);

/* The unknown that is the product of two others, or -1. */
int solver_find_product(const Solver *solver, int left, int right);

/* Alternatives are tried from the left, so what matters most should come first. */
bool solver_refutes(Solver *solver, const Claim *claim);

/* claim.c builds sums and claims. A sum is then finished, and so can be shared. */
typedef const LinearSum *LinearExpr;

LinearExpr sum_constant(Solver *solver, Int128 value);
LinearExpr sum_new_unknown(Solver *solver, Int128 low, Int128 high);
LinearExpr sum_plus(Solver *solver, LinearExpr left, Int128 times,
                    LinearExpr right); /* left + times * right */
LinearExpr sum_product(Solver *solver, LinearExpr left, LinearExpr right);

bool sum_is_constant(const Solver *solver, LinearExpr sum);
/* The least and greatest values that the unknowns' own bounds allow. */
Unknown sum_bounds(Solver *solver, LinearExpr sum);

const Claim *claim_and(Solver *solver, const Claim *left, const Claim *right);
const Claim *claim_or(Solver *solver, const Claim *left, const Claim *right);
/* `op` is a comparison. */
const Claim *claim_compare(Solver *solver, LinearExpr left, Op op, LinearExpr right);
const Claim *claim_compare_to(Solver *solver, LinearExpr left, Op op, Int128 right);
