/* Shorthand for writing functions of scalar f64 values as LLVM IR. */
#pragma once

#include "codegen/lanes.h"

#include <math.h>

typedef LLVMValueRef Real;

/* The functions that a GPU has no libm for, each within 4 ulp. One operand ignores `second`. */
typedef Real RealFunction(Module *module, Real value, Real second);
RealFunction real_exp, real_log, real_pow, real_tanh, real_erf, real_sin, real_cos;

static inline Real real_constant(Module *module, double value)
{
    return LLVMConstReal(module_type(module, TYPE_F64, 1), value);
}

static inline Real real_plus(Module *module, Real left, Real right)
{
    return lanes_apply(module, LLVMFAdd, left, right);
}

static inline Real real_minus(Module *module, Real left, Real right)
{
    return lanes_apply(module, LLVMFSub, left, right);
}

static inline Real real_times(Module *module, Real left, Real right)
{
    return lanes_apply(module, LLVMFMul, left, right);
}

static inline Real real_negated(Module *module, Real value)
{
    return LLVMBuildFNeg(module->builder, value, "");
}

/* Always with one rounding. */
static inline Real real_fused(Module *module, Real left, Real right, Real addend)
{
    LLVMTypeRef type = LLVMTypeOf(left);
    return module_intrinsic(module, "llvm.fma", &type, 1, (Real[]){left, right, addend}, 3);
}

static inline Real real_magnitude(Module *module, Real value)
{
    return lanes_intrinsic(module, "llvm.fabs", value);
}

static inline Real real_signed_as(Module *module, Real magnitude, Real sign)
{
    LLVMTypeRef type = LLVMTypeOf(sign);
    return module_intrinsic(module, "llvm.copysign", &type, 1, (Real[]){magnitude, sign}, 2);
}

static inline LLVMValueRef real_bits(Module *module, Real value)
{
    return lanes_convert(module, LLVMBitCast, value, TYPE_I64);
}

/* `chosen` where `value` passes the test against `limit`. */
static inline Real real_where(Module *module, Real value, LLVMRealPredicate test, double limit,
                              Real chosen, Real otherwise)
{
    return lanes_select(module, lanes_test_real(module, test, value, limit), chosen, otherwise);
}

static inline Real real_polynomial(Module *module, const double *terms, int count, Real value)
{
    Real sum = real_constant(module, terms[count - 1]);
    for (int i = count - 2; i >= 0; i--)
        sum = real_fused(module, sum, value, real_constant(module, terms[i]));
    return sum;
}

enum { REAL_FRACTION_BITS = 52, REAL_EXPONENT_BIAS = 1023 };

/* Adding this rounds a small number to a whole one, and leaves that in the sum's low bits. */
#define REAL_ROUNDER 0x1.8p52
