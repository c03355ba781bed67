/* Interval arithmetic: bounds on what an expression can be, given bounds on its variables. */
#pragma once

#include "workload/tree.h"

/* Both ends are included. */
typedef struct {
    int64_t low, high;
} Span;

typedef struct {
    double low, high;
    bool maybe_nan;
} RealSpan;

typedef struct {
    Span variables[VARIABLE_COUNT];
    const Span *tensors; /* of each integer tensor's elements; NULL if only their types are known */
    int64_t work;        /* nodes visited */
} SpanScope;

typedef enum { TRUTH_NEVER, TRUTH_MAYBE, TRUTH_ALWAYS } Truth;

/* Sizes run from 0 to their bounds; without a workload, they too may be anything. */
SpanScope span_scope(const Workload *workload);

/* Of an integer expression. It is exact when each variable has one value, and there are no floats
 * or reads. */
Span span_of(SpanScope *scope, const Expr *expr);

/* Of any expression, as a float. It allows for the liberties that a kernel may take. */
RealSpan span_of_real(SpanScope *scope, const Expr *expr);

/* Whether an expression of any type is other than 0. */
Truth span_truth(SpanScope *scope, const Expr *expr);

Span span_of_type(Type type);
Span span_hull(Span left, Span right);
