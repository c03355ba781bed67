/* What a workload's outputs must be. This reads the typed tree directly, in f64 and i64, and shares
 * nothing with scheduling or lowering, which use neither constant.h nor span.h. */
#pragma once

#include "workload/reference/interval.h"

/* Raise it with any change to what is expected, since expectations are cached. */
enum { REFERENCE_VERSION = 5 };

typedef enum {
    DATA_PLAIN, /* uniform; a sum may stray as far as is likely */
    DATA_HARD,  /* ties, zeros, masks and wide magnitudes; a sum may stray as far as is possible */
    DATA_HARD_WINOGRAD, /* the same, for a kernel that uses Winograd's method */
} DataSet;

/* How long a reference may take before only a sample of the outputs is computed. */
typedef enum {
    EFFORT_FULL,        /* some seconds */
    EFFORT_SECOND_PASS, /* a second or two, for other values where every place has had its check */
    EFFORT_SEARCH,      /* some tenths of a second */
} EffortLevel;

typedef struct {
    EffortLevel level;
    double seconds; /* the most, if that is less than the level allows and not 0 */
} Effort;

typedef struct {
    int64_t samples; /* the most elements of an output that are compared; INT64_MAX for all */
    double seconds;  /* an estimate */
} Coverage;

/* A near-tie is a comparison, rounding, `min` or `max` whose outcome the rounding errors before it
 * may decide either way. A gap is what lies strictly between the values of its two sides. */
typedef struct {
    int64_t position; /* among the elements compared */
    Interval ends;
} Gap;

/* How much the values accepted for an output can tell about a kernel. */
typedef struct {
    TensorSet causes; /* the inputs and constants whose data to change, if it is weak */
    int64_t open;     /* elements that are NaN, or may be nearly anything */
    int64_t flat;     /* 1 if it has several elements, and one constant is right for all */
} Strength;

/* The values accepted for an output: each element compared must lie from `low` to `high`, and in no
 * gap. NaN bounds ask for a NaN, and bounds of -inf and inf accept anything. */
typedef struct {
    int64_t count;    /* of the elements compared */
    int64_t *offsets; /* which they are; NULL if they are all, in order */
    void *low, *high; /* of bound_type() */
    int64_t gap_count;
    Gap *gaps;
    Strength strength;
} Expected;

typedef struct {
    Expected outputs[MAX_TENSORS]; /* by a tensor's index */
    bool bad_index;                /* evaluation failed because the data led out of range */
} Reference;

static inline Type bound_type(Type type)
{
    return type_only_stores(type) ? TYPE_F32 : type;
}

/* A draw is one choice of random data for a tensor. Draw 0 is the default. Each later one has
 * another seed and, if none is declared, another range. */
enum { DRAW_COUNT = 5 };

/* The same for the same name, type, range and draw. A maximum seldom shows a dropped term, so with
 * a `peak` of REDUCE_MAX or REDUCE_MIN the last element is that extreme, by a clear margin. */
void draw_test_data(const Tensor *tensor, int draw, Reducer peak, void *elements, int64_t count);
/* The same, with rows of `row` elements made hard within that range. */
void draw_hard_data(const Tensor *tensor, int draw, Reducer peak, void *elements, int64_t count,
                    int64_t row);

/* It depends on no clock and no data. */
Coverage reference_coverage(const Workload *workload, const int64_t *sizes, Effort effort);

/* `given` has the elements of each input and constant, by a tensor's index. Call reference_free
 * afterwards, even on failure. */
Error reference_evaluate(const Workload *workload, const int64_t *sizes, const void *const *given,
                         DataSet data, Coverage coverage, Reference *reference);
void reference_free(Reference *reference);

/* For a workload of one stage and no sizes: the middle of what each element may be. */
Error reference_compute(const Workload *workload, const void *const *given, void *elements);

/* Room for `count` bounds, and for their offsets if `sampled`. False if memory ran out. */
bool expected_allocate(Expected *expected, Type type, int64_t count, bool sampled);

/* The position among those compared of the first element outside its bounds, or -1. */
int64_t expected_first_miss(const Expected *expected, Type type, const void *elements);
/* The first gap that its element lies in, or NULL. */
const Gap *expected_first_gap(const Expected *expected, Type type, const void *elements);
