/* The language's operations on single numbers, for folding constants, for proving bounds and for
 * the reference. An operation of one operand ignores `right`. */
#pragma once

#include "base/integer.h"
#include "workload/workload.h"

/* Holds the exact result of any operation on 64-bit integers. */
__extension__ typedef __int128 Int128;

/* Rounds down; `divisor` is not 0. A macro, since dividing in 128 bits is much slower than in 64.
 */
#define FLOOR_QUOTIENT(dividend, divisor)                                                          \
    (((dividend) / (divisor)) -                                                                    \
     ((dividend) % (divisor) != 0 && ((dividend) < 0) != ((divisor) < 0)))

/* How two numbers may stand to one another. They are unordered if one is NaN. */
enum { ORDER_LESS = 1, ORDER_EQUAL = 2, ORDER_GREATER = 4, ORDER_UNORDERED = 8 };

/* The orders in which each comparison holds. */
extern const unsigned char comparison_orders[OP_COUNT];

/* A comparison or a logical operation. */
bool constant_truth(Op op, int64_t left, int64_t right);

/* The result before it wraps. Inlined so that a loop with a constant `op` holds only that. */
static inline __attribute__((always_inline)) Int128 constant_exact(Op op, int64_t left,
                                                                   int64_t right)
{
    Int128 wide = left;
    switch (op) {
    case OP_ADD:
        return wide + right;
    case OP_SUB:
        return wide - right;
    case OP_MUL:
        return wide * right;
    case OP_DIV: /* the lowest value over -1 would trap in 64 bits */
        return right == 0 || right == -1 ? wide * right : FLOOR_QUOTIENT(left, right);
    case OP_MOD:
        return right == 0 || right == -1 ? 0 : wide - ((Int128)FLOOR_QUOTIENT(left, right) * right);
    case OP_AND:
        return left & right;
    case OP_OR:
        return left | right;
    case OP_XOR:
        return left ^ right;
    case OP_MIN:
        return smaller(left, right);
    case OP_MAX:
        return larger(left, right);
    case OP_SHL:
        return wide * ((Int128)1 << (right & 63));
    case OP_SHR:
        return left >> (right & 63);
    case OP_NEG:
        return -wide;
    case OP_ABS:
        return left < 0 ? -wide : wide;
    default:
        return constant_truth(op, left, right);
    }
}

/* The same, wrapped to 64 bits. */
static inline __attribute__((always_inline)) int64_t constant_integer(Op op, int64_t left,
                                                                      int64_t right)
{
    return (int64_t)(uint64_t)constant_exact(op, left, right);
}

double constant_real(Op op, double left, double right);

/* Casts from a float: to the nearest value of a float type, ties to even, and to an integer type.
 */
double constant_narrow(Type type, double value);
int64_t constant_saturate(Type type, double value);
