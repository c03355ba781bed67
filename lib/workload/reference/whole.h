/* The language's integer operations on single values, before wrapping to a type. */
#pragma once

#include "workload/workload.h"

static inline int64_t whole_quotient(int64_t left, int64_t right)
{
    if (right == 0 || right == -1)
        return right == 0 ? 0 : (int64_t)(0 - (uint64_t)left);
    return (left / right) - (left % right != 0 && (left < 0) != (right < 0));
}

/* Inlined so that a loop with a constant `op` holds only that operation. */
static inline __attribute__((always_inline)) int64_t whole_exact(Op op, int64_t left, int64_t right)
{
    uint64_t bits = (uint64_t)left;
    switch (op) {
    case OP_ADD:
        return (int64_t)(bits + (uint64_t)right);
    case OP_SUB:
        return (int64_t)(bits - (uint64_t)right);
    case OP_MUL:
        return (int64_t)(bits * (uint64_t)right);
    case OP_DIV:
        return whole_quotient(left, right);
    case OP_MOD:
        return right ? (int64_t)(bits - ((uint64_t)whole_quotient(left, right) * (uint64_t)right))
                     : 0;
    case OP_AND:
        return left & right;
    case OP_OR:
        return left | right;
    case OP_XOR:
        return left ^ right;
    case OP_MIN:
        return left < right ? left : right;
    case OP_MAX:
        return left > right ? left : right;
    case OP_SHL:
        return (int64_t)(bits << (right & 63));
    case OP_SHR:
        return left >> (right & 63);
    case OP_NEG:
        return (int64_t)(0 - bits);
    case OP_ABS:
        return left < 0 ? (int64_t)(0 - bits) : left;
    default: /* floor and round */
        return left;
    }
}
