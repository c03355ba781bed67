/* What indices and conditions come to in a usual call, without running any loop. */
#pragma once

#include "lower/lower.h"

/* The guess for an extent that is read from a tensor. */
enum { DATA_DEPENDENT_STEPS = 32 };

/* Each array has an entry for every variable, by id. */
typedef struct {
    const Var **vars;
    int count;
    int64_t *extents; /* 1 for a size; a guess for a loop that data ends */
    int64_t *shares;  /* of those extents, what the busiest thread runs */
    int64_t *values;  /* a size's mean over the task's points; scratch for the others */
    uint64_t sizes;   /* their variable_bits */
} Domain;

Domain domain_of(const Program *program);

/* With the variables at `values`. What is read from memory counts as 0. */
double evaluate_index(const Domain *domain, const Index *index);

typedef struct {
    double span;  /* from the lowest value to the highest */
    double count; /* of distinct values */
} Spread;

/* How `index` varies in one thread while the loops from `depth` inwards run. */
Spread index_spread(const Domain *domain, const Index *index, int depth);

/* A coordinate, from 0 up to 1, of a sequence of points that covers any space evenly. */
double even_spread(int sample, int dimension);

/* The share of steps at which `condition` holds. For the variables whose bits are in `any`, it is
 * enough that it holds at one of their values. */
double condition_chance(const Domain *domain, const Value *condition, uint64_t any);
