/* The workload language's operations on LLVM values. Operands are all scalars, or all vectors of
 * one length. None of them ends the current block, traps or gives poison, whatever a lane holds, so
 * they are safe in lanes whose results are dropped. */
#pragma once

#include "codegen/module.h"

/* In every lane. A float is rounded to `type`, which may be f16 or bf16. */
LLVMValueRef emit_integer(Module *module, Type type, int lanes, int64_t value);
LLVMValueRef emit_real(Module *module, Type type, int lanes, double value);

LLVMValueRef emit_cast(Module *module, Type from, Type to, LLVMValueRef value);

/* Any operation but the three logical ones, on operands of `type`; `right` is NULL if it takes one.
 * A shift's count has `type` too, and is already reduced to 0..63. A comparison gives i1. */
LLVMValueRef emit_operation(Module *module, Op op, Type type, LLVMValueRef left,
                            LLVMValueRef right);

bool can_fuse(const Module *module);
/* left * right + addend, fused where the target can. */
LLVMValueRef emit_multiply_add(Module *module, Type type, LLVMValueRef left, LLVMValueRef right,
                               LLVMValueRef addend);

/* exp, log, sin, cos, pow, rsqrt, tanh, erf or sigmoid, within 4 ulp; `right` is NULL but for pow.
 * A target that cannot fuse calls libm on each lane for sin, cos, pow and f64. */
LLVMValueRef emit_function(Module *module, Op op, Type type, LLVMValueRef left, LLVMValueRef right);

/* For emulation, once the kernel is written: turns those calls into calls of a GPU's code. */
void replace_libm(Module *module);
