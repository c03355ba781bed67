/* The inside of the reference evaluator. An expression is evaluated for a row of points at once,
 * which spreads the cost of walking the tree. */
#pragma once

#include "workload/reference/interval.h"

enum { LANES = 256, MAX_AXES = MAX_RANK + MAX_REDUCE_AXES };

typedef struct Row {
    struct Row *next_free;
    int users;
    bool uniform; /* only the first lane is set, and stands for all */
    bool exact;   /* of integers: every lane is a point */
    Interval lanes[LANES];
} Row;

/* Whether a kernel evaluates an expression at each lane's point. NULL means surely, in all. */
typedef struct {
    Certainty lanes[LANES];
    Certainty most;
} Mask;

typedef struct {
    const Tensor *tensor;
    int count; /* of lanes */
    Row *axes[MAX_AXES];
} Points;

/* A sum of products in which only one factor varies along `axis`. */
typedef struct {
    const Expr *varying, *fixed; /* NULL if the stage is no such sum */
    int axis;
    int64_t terms;
    double cost;
} Contraction;

typedef struct {
    int64_t extents[MAX_AXES]; /* a reduction's is an estimate unless `rectangular` */
    int64_t elements;
    bool rectangular;
    bool jumps;         /* some float that it depends on passes through a step function */
    bool unsigned_zero; /* it never holds -0 */
    Contraction contraction;
    bool kept;        /* computed whole, into `values`; otherwise as its elements are read */
    bool remembered;  /* elements computed on demand go into the memo */
    int64_t compared; /* how many elements of an output are */
    Interval *values;
} Stage;

typedef struct {
    int64_t offset;
    int tensor; /* its index + 1 */
    Interval value;
} Memo;

enum { MEMO_BITS = 21 };

typedef struct {
    Arena arena;
    const Workload *workload;
    const int64_t *sizes;
    const void *const *given;
    Stage *stages; /* one for each tensor */
    Row *free_rows;
    Memo *memo;
    Error fault; /* an index out of range; once it is set, results mean nothing */
} Evaluator;

static inline const Interval *lane_of(const Row *row, int lane)
{
    return &row->lanes[row->uniform ? 0 : lane];
}

static inline Certainty mask_at(const Mask *mask, int lane)
{
    if (!mask)
        return SURELY;
    return mask->lanes[lane];
}

/* row.c */
Row *row_new(Evaluator *evaluator, bool uniform);
Row *row_of_whole(Evaluator *evaluator, int64_t value);
void row_release(Evaluator *evaluator, Row *row);
/* Sets `exact` from the lanes. */
Row *row_finish(Row *row, Type type, int count);
/* The caller releases the result. Lanes that are masked out hold harmless values. */
Row *evaluate_row(Evaluator *evaluator, const Points *points, const Expr *expr, const Mask *mask);

/* read.c */
Row *evaluate_read(Evaluator *evaluator, const Points *points, const Expr *read, const Mask *mask);

/* stage.c: up to LANES elements of a tensor, from its definition. */
void evaluate_elements(Evaluator *evaluator, int tensor, const int64_t *offsets, int count,
                       Interval *values);
/* Fills `rows` with the coordinates of `offsets` in a box; the caller releases them. */
void rows_of_offsets(Evaluator *evaluator, const int64_t *extents, int rank, const int64_t *offsets,
                     int count, Row **rows);

/* fold.c: a reduction in progress. */
typedef struct {
    Interval value; /* of any but a float sum */
    bool unknown;
    /* A float sum. */
    bool not_a_number, positive_infinity, negative_infinity;
    bool fractions; /* some term is not a known whole number */
    int64_t terms;  /* that are not zero */
    double sum;
    double magnitude; /* the sum of absolute values */
    double peak;      /* the largest partial sum */
    double reordered; /* the share of the magnitude that another order may add to the peak */
    double inherited; /* what the terms' own errors may add up to */
    float serial;     /* the same sum in f32, one term after another */
    double drift;     /* the furthest that has strayed */
    /* A float product: the extremes that its factors could reach in any order. */
    double largest, smallest;
} Fold;

Fold fold_start(const Tensor *tensor);
/* Folds each lane into its own fold, or with a `step` of 0 all of them into the first. */
void fold_row(const Tensor *tensor, Fold *folds, int step, const Row *row, int count,
              const Mask *mask);
Interval fold_finish(const Tensor *tensor, const Fold *fold);

/* contraction.c */
Contraction find_contraction(const Tensor *tensor, const Stage *stage);
/* Fills the stage's values. False if memory ran out. */
bool evaluate_contraction(Evaluator *evaluator, int tensor);

/* plan.c: fills in the stages, deciding what is computed whole and what is sampled. */
void plan_stages(Evaluator *evaluator);
/* Bit n is set if the expression uses axis n. */
unsigned axes_used(const Expr *expr);
/* Roughly the nanoseconds that one lane takes. */
double expression_cost(const Expr *expr);
bool has_unsigned_zero(const Evaluator *evaluator, const Expr *expr);
