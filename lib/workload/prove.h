/* What holds wherever an expression is evaluated. */
#pragma once

#include "workload/source.h"
#include "workload/span.h"

/* Sets every axis's bound and every read's `checked`, or refuses the workload. */
void workload_prove_bounds(Source *source, Arena *arena, Workload *workload);

/* A condition that is known to be true, or false, on the way to an expression. */
typedef struct PathCondition {
    const Expr *condition;
    bool holds;
    const struct PathCondition *outer;
} PathCondition;

/* A place in a tensor's definition where something is to be proven. */
typedef struct {
    const Tensor *tensor;
    int axis_count;            /* the site is inside the loops of these first axes */
    const PathCondition *path; /* the innermost, or NULL */
    SpanScope scope;           /* its `work` counts for the whole workload */
    int64_t work_limit;        /* past it, only intervals are tried */
} ProofSite;

/* Whether `left op right` is proven at the site, for integers and a comparison. */
bool site_proves(ProofSite *site, const Expr *left, Op op, const Expr *right);

typedef enum { SEARCH_INSIDE, SEARCH_OUTSIDE, SEARCH_UNDECIDED } SearchOutcome;

/* Where an index leaves its extent. */
typedef struct {
    int64_t values[VARIABLE_COUNT];
    unsigned relevant; /* a bit for each variable that has a say */
    int64_t index, extent;
} Witness;

/* Decides whether 0 <= index < extent at the site by halving the variables' ranges. It knows every
 * operation, which the proof does not, and finds an example if there is one. */
SearchOutcome site_search(ProofSite *site, const Expr *index, const Expr *extent, Witness *witness);

/* Limits on effort, in steps of a few nanoseconds. Unlike a time limit they give every machine the
 * same verdict. */
enum { WORK_FOR_ONE_CLAIM = 10 * 1000 * 1000, WORK_FOR_WORKLOAD = 400 * 1000 * 1000 };
