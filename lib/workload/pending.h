/* An expression while it is being typed, when it may still be waiting for a neighbour's type. */
#pragma once

#include "workload/workload.h"

typedef enum {
    PENDING_INTEGER, /* from integer literals, params and comparisons; i64 so far */
    PENDING_FLOAT,   /* a float that no tensor or cast has given a type; f64 so far */
    PENDING_INDEX,   /* from an axis or size: i64, but it converts without a cast */
    PENDING_TYPED,   /* from a tensor or a cast */
} PendingKind;

typedef struct {
    Expr *expr;
    PendingKind kind;
} PendingExpr;

/* Gives the value a type, and uses it up. A subtree that had no type is computed in the new one
 * where the result is the same, since 64-bit lanes would halve a vector's speed. */
Expr *pending_as(Arena *arena, PendingExpr value, Type type);

/* Whether an integer value is always within an integer type. */
bool pending_fits(PendingExpr value, Type type);

/* Whether the low bits of the result follow from the low bits of the operands. */
bool op_keeps_low_bits(Op op);
