/* Shorthand for writing functions of scalar f64 values as LLVM IR. */
#pragma once

#include "codegen/lanes.h"

#include <math.h>

typedef LLVMValueRef Double;

/* The functions that a GPU has no libm for, each within 4 ulp. One operand ignores `second`. */
typedef Double RealFunction(Module *module, Double value, Double second);
RealFunction real_exp, real_log, real_pow, real_tanh, real_erf, real_sin, real_cos;

static inline Double real_constant(Module *module, double value)
{
    return LLVMConstReal(module_type(module, TYPE_F64, 1), value);
}

static inline Double real_plus(Module *module, Double left, Double right)
{
    return lanes_apply(module, LLVMFAdd, left, right);
}

static inline Double real_minus(Module *module, Double left, Double right)
{
    return lanes_apply(module, LLVMFSub, left, right);
}

static inline Double real_times(Module *module, Double left, Double right)
{
    return lanes_apply(module, LLVMFMul, left, right);
}

static inline Double real_negated(Module *module, Double value)
{
    return LLVMBuildFNeg(module->builder, value, "");
}

/* Always with one rounding. */
static inline Double real_fused(Module *module, Double left, Double right, Double addend)
{
    LLVMTypeRef type = LLVMTypeOf(left);
    return module_intrinsic(module, "llvm.fma", &type, 1, (Double[]){left, right, addend}, 3);
}

static inline Double real_magnitude(Module *module, Double value)
{
    return lanes_intrinsic(module, "llvm.fabs", value);
}

static inline Double real_signed_as(Module *module, Double magnitude, Double sign)
{
    LLVMTypeRef type = LLVMTypeOf(sign);
    return module_intrinsic(module, "llvm.copysign", &type, 1, (Double[]){magnitude, sign}, 2);
}

static inline LLVMValueRef real_bits(Module *module, Double value)
{
    return lanes_convert(module, LLVMBitCast, value, TYPE_I64);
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
