/* AVX-512 instructions on f32 that portable IR cannot ask for. */
#pragma once

#include "codegen/module.h"

enum { AVX512_FEWEST_LANES = 4, AVX512_LANES = 16 };

/* Whether the target has the instructions below. They take vectors of 4, 8 or 16 lanes. */
bool has_avx512(const Module *module);

/* value * 2^floor(power), rounded once. */
LLVMValueRef avx512_scale(Module *module, LLVMValueRef value, LLVMValueRef power);

/* `value` kept between -limit and limit. NaN gives the limit. */
LLVMValueRef avx512_clamp(Module *module, LLVMValueRef value, double limit);

/* floor(log2 |value|), also of subnormals, zero and infinity. */
LLVMValueRef avx512_exponent(Module *module, LLVMValueRef value);

/* `value` scaled by a power of two into [0.75, 1.5): 1 for zero and infinity, NaN below zero. */
LLVMValueRef avx512_mantissa(Module *module, LLVMValueRef value);

/* 1 / sqrt(value) to 14 bits. */
LLVMValueRef avx512_estimate_rsqrt(Module *module, LLVMValueRef value);

/* The entry that the low four bits of each i32 lane choose. It needs all 16 lanes. */
LLVMValueRef avx512_look_up(Module *module, const float table[AVX512_LANES], LLVMValueRef index);
