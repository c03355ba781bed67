/* Integer arithmetic that rounds down, as the workload language does. */
#pragma once

#include <stdint.h>

static inline int64_t smaller(int64_t left, int64_t right)
{
    return left < right ? left : right;
}

static inline int64_t larger(int64_t left, int64_t right)
{
    return left > right ? left : right;
}

/* In these four, `divisor` must be positive. */
static inline int64_t floor_divide(int64_t value, int64_t divisor)
{
    return (value / divisor) - (value % divisor < 0);
}

static inline int64_t floor_modulo(int64_t value, int64_t divisor)
{
    return (value % divisor) + (value % divisor < 0 ? divisor : 0);
}

static inline int64_t ceil_divide(int64_t value, int64_t divisor)
{
    return (value / divisor) + (value % divisor > 0);
}

static inline int64_t round_up(int64_t value, int64_t divisor)
{
    return ceil_divide(value, divisor) * divisor;
}

static inline int64_t common_divisor(int64_t left, int64_t right)
{
    while (right != 0) {
        int64_t rest = left % right;
        left = right;
        right = rest;
    }
    return left < 0 ? -left : left;
}
