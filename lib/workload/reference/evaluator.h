/* The inside of the reference evaluator. An expression is evaluated for a row of points at once,
 * which spreads the cost of walking the tree. */
#pragma once

#include "workload/reference/reference.h"

enum { LANES = 256, MAX_AXES = FIRST_SIZE };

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

/* A sum of products, or a `min` or `max` of sums, in which only one side varies along `axis`. */
typedef struct {
    const Expr *varying, *fixed; /* NULL if the stage is none */
    int axis;
    int64_t terms;
    double cost;
} Contraction;

/* A sum whose terms are 0 unless `axis` equals the key. */
typedef struct {
    const Expr *key; /* NULL if the stage is no such sum */
    int axis;
} Tally;

/* The elements of an output that are compared: boxes of one shape, or one box for all of it. */
typedef struct {
    int64_t sides[MAX_RANK];
    int64_t patches, elements;
} Sample;

/* What is known of a tensor before it is evaluated, and how it will be. */
typedef struct {
    int64_t extents[MAX_AXES]; /* a reduction's is an estimate unless `rectangular` */
    int64_t elements;
    bool rectangular;
    bool jumps;        /* some float that it depends on passes through a step function */
    bool forks;        /* the same, or through `min` or `max`: it may depend on a near-tie */
    bool signs_zeros;  /* where it holds 0, the sign is certain */
    TensorSet sources; /* the inputs and constants that it depends on */
    Contraction contraction;
    Tally tally;
    bool kept;       /* computed whole, into `values`; otherwise as its elements are read */
    bool remembered; /* elements computed on demand go into the memo */
    Sample sample;   /* of an output that is not kept */
    /* In a recurrence, whose stages are all kept. */
    bool recurs;
    bool by_intervals, by_trace; /* how it is evaluated: one of these, or both */
    int along;                   /* the axis, free within a step, along which lanes lie; or -1 */
    int64_t slices;              /* along its first ordered axis, that `values` has room for */
    Interval *values;
} StagePlan;

/* An entry of the hash table of elements that were computed on demand. */
typedef struct {
    int64_t offset;
    int tensor;   /* its index + 1 */
    int scenario; /* the number of the scenario in which it holds, or 0 */
    Interval value;
} Memo;

enum { MEMO_BITS = 21, MOST_TIES = 16 };

/* One way that the near-ties under an element may fall, in the order that evaluation meets them. */
typedef struct {
    int number; /* from 1 */
    int count, met;
    struct {
        int side, sides;
    } ties[MOST_TIES];
    bool lost; /* there were too many, or the work ran out; the value means nothing */
} Scenario;

/* A read that slides a window over a tensor, in a sum that Winograd's method may compute. */
typedef struct {
    const Expr *read;
    int count;
    int64_t strides[MAX_RANK]; /* of the axes that slide, in elements */
    double share;              /* of the largest value nearby that an element may be off by */
    float *peaks;              /* for each of count + 1 neighbourhoods; 0 until it is known */
} Window;

typedef struct {
    Arena arena;
    const Workload *workload;
    const int64_t *sizes;
    const void *const *given;
    DataSet data;
    StagePlan *stages; /* one for each tensor */
    LIST(Window) windows;
    Scenario *scenario;  /* NULL while an interval spans both sides of each near-tie */
    int scenarios;       /* so far */
    int64_t tie_reads;   /* elements that they have read */
    TensorSet undefined; /* the sources of values that lay outside a function's domain */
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

/* The same for a lane of `row`. A uniform row's one lane is reached if any is. */
static inline Certainty reached_at(const Mask *mask, const Row *row, int lane)
{
    return mask && row->uniform ? mask->most : mask_at(mask, lane);
}

/* Bit n is set if the expression uses axis n. */
static inline unsigned axes_used(const Expr *expr)
{
    return tree_uses(expr) & ((1U << MAX_AXES) - 1);
}

/* row.c */
Row *row_new(Evaluator *evaluator, bool uniform);
Row *row_of_whole(Evaluator *evaluator, int64_t value);
void row_release(Evaluator *evaluator, Row *row);
/* Sets `exact` from the lanes. */
Row *row_finish(Row *row, Type type, int count);
/* The caller releases the result. Lanes that are masked out hold harmless values. */
Row *evaluate_row(Evaluator *evaluator, const Points *points, const Expr *expr, const Mask *mask);
/* The same for a definition's body, whose products a sum may take unrounded. */
Row *evaluate_body(Evaluator *evaluator, const Points *points, const Mask *mask);

/* read.c */
Row *evaluate_read(Evaluator *evaluator, const Points *points, const Expr *read, const Mask *mask);

/* Up to LANES elements of any tensor, from wherever they are to be had. */
void fetch(Evaluator *evaluator, int tensor, const int64_t *offsets, int count, Interval *values);
/* False if memory ran out. */
bool open_memo(Evaluator *evaluator);

/* ties.c */
enum { MOST_SIDES = 64 };
/* What all the scenarios of an evaluation may read, which takes about a second. */
enum { MOST_TIE_READS = 1 << 24 };
/* Fills `sides` with an element's value in each scenario. Returns how many, or 0 if too many. */
int evaluate_sides(Evaluator *evaluator, int tensor, int64_t offset, Interval sides[MOST_SIDES]);
/* Which of `sides` the next near-tie falls on. */
int take_side(Scenario *scenario, int sides);
/* Makes a point of a value that can only be a whole number. */
void settle_whole(Scenario *scenario, Type type, Interval *value);
/* Makes the `min` or `max` of two floats that overlap one of them. */
void settle_extreme(Scenario *scenario, const Interval *left, const Interval *right,
                    Interval *result);

/* winograd.c */
void find_windows_read(Evaluator *evaluator);
/* If `read` is a window's, widens the values that it fetched by the method's error. */
void allow_for_tiles(Evaluator *evaluator, const Expr *read, const int64_t *offsets, int count,
                     Interval *values);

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
    double magnitude;   /* the sum of absolute values */
    double peak;        /* the largest partial sum */
    double reordered;   /* the share of the magnitude that another order may add to the peak */
    double inherited;   /* what the terms' own errors may add up to */
    float serial;       /* the same sum in f32, one term after another */
    double drift;       /* the furthest that has strayed */
    int64_t repeats;    /* terms that were found to equal an earlier one, and so round alike */
    uint16_t marks[16]; /* hashes of some earlier terms */
    /* A float product: the extremes that its factors could reach in any order. */
    double largest, smallest;
    /* An argmax: the terms so far, and those that may have won. `value` is the winner's. */
    int64_t position;
    Span winners;
} Fold;

Op fold_operation(Reducer reducer);
Fold fold_start(const Tensor *tensor);
void fold_term(const Evaluator *evaluator, const Tensor *tensor, Fold *fold, const Interval *term);
/* Folds each lane into its own fold, or with a `step` of 0 all of them into the first. */
void fold_row(const Evaluator *evaluator, const Tensor *tensor, Fold *folds, int step,
              const Row *row, int count, const Mask *mask);
Interval fold_finish(const Evaluator *evaluator, const Tensor *tensor, const Fold *fold);

/* contraction.c */
Contraction find_contraction(const Tensor *tensor, const StagePlan *stage);
/* Fills the stage's values. False if memory ran out. */
bool evaluate_contraction(Evaluator *evaluator, int tensor);

/* tally.c, likewise. */
Tally find_tally(const Tensor *tensor, const StagePlan *stage);
bool evaluate_tally(Evaluator *evaluator, int tensor);

/* steps.c: decides how a recurrence is evaluated, once its stages are described. Returns the cost.
 */
double plan_recurrence(Evaluator *evaluator, const Recurrence *recurrence);
/* Fills the values of its stages. False if memory ran out. */
bool evaluate_recurrence(Evaluator *evaluator, const Recurrence *recurrence);
/* Where an element of a stage that keeps only some slices lies among its values. */
int64_t folded_offset(const Tensor *tensor, const StagePlan *stage, int64_t offset);
int64_t kept_elements(const Tensor *tensor, const StagePlan *stage);

/* The elements of one slice come in order, in runs of up to LANES along the stage's `along`. */
typedef struct {
    int tensor;
    int64_t at[MAX_RANK];
    int count;
    bool ends_slice;
} SliceRun;

typedef void RunVisitor(Evaluator *evaluator, const SliceRun *run, void *context);
void visit_runs(Evaluator *evaluator, const Recurrence *recurrence, RunVisitor *visit,
                void *context);

/* trace.c: whether a trace can evaluate the tensor. */
bool is_traceable(const Tensor *tensor, const StagePlan *stage);
/* Sets the values, or narrows those that intervals gave. False if memory ran out. */
bool trace_recurrence(Evaluator *evaluator, const Recurrence *recurrence);

/* sample.c: a sample of at most `most` elements, and the offsets of the stage's own. */
Sample shape_sample(const Tensor *tensor, const StagePlan *stage, int64_t most);
void list_sample(const Tensor *tensor, const StagePlan *stage, int64_t *offsets);

/* plan.c: fills in the stages, deciding what is computed whole and what is sampled. */
void plan_stages(Evaluator *evaluator, int64_t samples);
/* Roughly the nanoseconds that one lane takes. */
double expression_cost(const Expr *expr);
bool signs_zeros(const Evaluator *evaluator, const Expr *expr);
TensorSet sources_of(const Evaluator *evaluator, const Expr *expr);

/* accept.c: sets the bounds, gaps and strength of an output from its values. False if memory ran
 * out. */
bool accept_values(Evaluator *evaluator, int tensor, const Interval *values, Expected *expected);
