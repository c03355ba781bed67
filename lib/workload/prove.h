/* What holds wherever an expression is evaluated. */
#pragma once

#include "workload/source.h"
#include "workload/span.h"

/* Sets every axis's bound, every read's `checked` and the recurrences, or refuses the workload. */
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

/* A read of a stage, with what is known there. */
typedef struct {
    const Expr *read;
    ProofSite site;
} SitedRead;

typedef LIST(SitedRead) SitedReads;

/* order.c: finds the recurrences and their orders, given every read of a stage. */
void find_recurrences(Source *source, Arena *arena, Workload *workload, const SitedReads *reads);
/* Whether the read's index along `dimension` is proven at least `least` steps before the reader's
 * `axis`, which runs up or down. */
bool reads_before(const SitedRead *read, int dimension, int axis, bool down, int64_t least);
/* slices.c: lets later stages follow the recurrence, and sets the `slices` of its lets. */
void fold_slices(Arena *arena, Workload *workload, Recurrence *recurrence, const SitedReads *reads);

/* strides.c: checks the `stride` and `over` of the site's tensor. */
void check_memory_clauses(Source *source, Arena *arena, Workload *workload, ProofSite site);

/* warnings.c: of one operation at the site, and of a sum's terms. */
void warn_of_wrapping(Source *source, const ProofSite *site, const Expr *expr);
void warn_of_idle_terms(Source *source, const Tensor *sum);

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
