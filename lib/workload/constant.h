/* The language's operations on numbers. An operation of one operand ignores `right`. */
#pragma once

#include "workload/workload.h"

/* Holds the exact result of any operation on 64-bit integers. */
__extension__ typedef __int128 Int128;

/* Rounds down; `divisor` is not 0. */
Int128 constant_quotient(Int128 dividend, Int128 divisor);

/* The result before it wraps, and wrapped to 64 bits. */
Int128 constant_exact(Op op, int64_t left, int64_t right);
int64_t constant_integer(Op op, int64_t left, int64_t right);

double constant_real(Op op, double left, double right);

/* Casts from a float: to a float type, and to an integer type. */
double constant_narrow(Type type, double value);
int64_t constant_saturate(Type type, double value);
