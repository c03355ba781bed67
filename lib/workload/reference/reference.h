/* What a workload's outputs must be. This reads the typed tree directly, in f64 and i64, and shares
 * nothing with scheduling or lowering. */
#pragma once

#include "workload/workload.h"

/* Raise it with any change to what is expected, since expectations are cached. */
enum { REFERENCE_VERSION = 1 };

/* The values accepted for an output: each element compared must lie from `low` to `high`. NaN
 * bounds ask for a NaN, and bounds of -inf and inf accept anything. */
typedef struct {
    int64_t count;    /* of the elements compared */
    int64_t *offsets; /* which they are; NULL if they are all, in order */
    void *low, *high; /* of bound_type() */
} Expected;

typedef struct {
    Expected outputs[MAX_TENSORS]; /* by a tensor's index */
    bool bad_index;                /* evaluation failed because the data led out of range */
} Reference;

static inline Type bound_type(Type type)
{
    return type == TYPE_F16 || type == TYPE_BF16 ? TYPE_F32 : type;
}

/* The same for the same name, type and range. */
void draw_test_data(const Tensor *tensor, void *elements, int64_t count);

/* `given` has the elements of each input and constant, by a tensor's index. Call reference_free
 * afterwards, even on failure. */
Error reference_evaluate(const Workload *workload, const int64_t *sizes, const void *const *given,
                         Reference *reference);
void reference_free(Reference *reference);

/* Room for `count` bounds, and for their offsets if `sampled`. False if memory ran out. */
bool expected_allocate(Expected *expected, Type type, int64_t count, bool sampled);

/* The position among those compared of the first wrong element, or -1. */
int64_t expected_first_miss(const Expected *expected, Type type, const void *elements);
