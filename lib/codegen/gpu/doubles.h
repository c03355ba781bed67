/* Shorthand for writing functions of scalar f64 values as LLVM IR. */
#pragma once

#include "codegen/lanes.h"

#include <math.h>

typedef LLVMValueRef Double;

/* The functions that a GPU has no libm for, each within 4 ulp. */
typedef Double RealFunction(Module *module, Double value);
RealFunction real_exp, real_log, real_tanh, real_erf, real_sin, real_cos;
Double real_pow(Module *module, Double base, Double exponent);

static inline Double real_constant(Module *module, double value)
{
    return LLVMConstReal(module_type(module, TYPE_F64, 1), value);
}

/* Always with one rounding. */
static inline Double real_fused(Module *module, Double left, Double right, Double addend)
{
    return lanes_intrinsic(module, "llvm.fma", left, right, addend);
}

/* `chosen` where `value` passes the test against `limit`. */
static inline Double real_where(Module *module, Double value, LLVMRealPredicate test, double limit,
                                Double chosen, Double otherwise)
{
    return lanes_select(module, lanes_test_real(module, test, value, limit), chosen, otherwise);
}

static inline Double real_polynomial(Module *module, const double *terms, int count, Double value)
{
    Double sum = real_constant(module, terms[count - 1]);
    for (int i = count - 2; i >= 0; i--)
        sum = real_fused(module, sum, value, real_constant(module, terms[i]));
    return sum;
}

enum { REAL_FRACTION_BITS = 52, REAL_EXPONENT_BIAS = 1023 };

/* Adding this rounds a small number to a whole one, and leaves that in the sum's low bits. */
#define REAL_ROUNDER 0x1.8p52
