/* Interval arithmetic: bounds on what an expression can be, given bounds on its variables. */
#pragma once

#include "workload/constant.h"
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

/* Whether a condition holds. SURELY minus a certainty is that of its opposite. */
typedef enum __attribute__((packed)) { NEVER, PERHAPS, SURELY } Certainty;

/* The orders that two numbers may be in, each between its `low` and its `high`. */
#define POSSIBLE_ORDERS(left, right)                                                               \
    ((((left).low < (right).high) * ORDER_LESS) | (((left).high > (right).low) * ORDER_GREATER) |  \
     ((((left).low <= (right).high) & ((left).high >= (right).low)) * ORDER_EQUAL))

/* Whether a comparison holds between numbers that may be in any of `orders`. */
static inline Certainty compare_orders(Op op, int orders)
{
    if (!(orders & comparison_orders[op]))
        return NEVER;
    return orders & ~comparison_orders[op] ? PERHAPS : SURELY;
}

/* Sizes run from 0 to their bounds; without a workload, they too may be anything. */
SpanScope span_scope(const Workload *workload);

/* Of an integer expression. It is exact when each variable has one value, and there are no floats
 * or reads. */
Span span_of(SpanScope *scope, const Expr *expr);

/* Of any expression, as a float. It allows for the liberties that a kernel may take. */
RealSpan span_of_real(SpanScope *scope, const Expr *expr);

/* Whether an expression of any type is other than 0. */
Certainty span_truth(SpanScope *scope, const Expr *expr);

/* Any operation on integers but a comparison or a logical one. */
Span span_apply(Op op, Type type, Span left, Span right);

/* What the numbers from `low` to `high` become when they wrap to `type`. */
Span span_wrapped(Type type, Int128 low, Int128 high);

Span span_of_type(Type type);
Span span_hull(Span left, Span right);
