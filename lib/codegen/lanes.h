/* Shorthand for code that does the same in every lane. A number stands for a constant of the other
 * operand's type. */
#pragma once

#include "codegen/module.h"

LLVMValueRef constant_splat(Module *module, LLVMValueRef element, int lanes);
LLVMValueRef integer_like(Module *module, LLVMValueRef model, int64_t value);
LLVMValueRef real_like(Module *module, LLVMValueRef model, double value);

LLVMValueRef lanes_apply(Module *module, LLVMOpcode opcode, LLVMValueRef left, LLVMValueRef right);
LLVMValueRef lanes_apply_integer(Module *module, LLVMOpcode opcode, LLVMValueRef left,
                                 int64_t right);
LLVMValueRef lanes_apply_real(Module *module, LLVMOpcode opcode, LLVMValueRef left, double right);

/* On floats. */
#define lanes_add(module, left, right) lanes_apply(module, LLVMFAdd, left, right)
#define lanes_subtract(module, left, right) lanes_apply(module, LLVMFSub, left, right)
#define lanes_multiply(module, left, right) lanes_apply(module, LLVMFMul, left, right)
LLVMValueRef lanes_negate(Module *module, LLVMValueRef value);

LLVMValueRef lanes_test_integer(Module *module, LLVMIntPredicate test, LLVMValueRef left,
                                int64_t right);
LLVMValueRef lanes_test_real(Module *module, LLVMRealPredicate test, LLVMValueRef left,
                             double right);
LLVMValueRef lanes_select(Module *module, LLVMValueRef condition, LLVMValueRef chosen,
                          LLVMValueRef otherwise);

/* A cast instruction to as many lanes of `type`. */
LLVMValueRef lanes_convert(Module *module, LLVMOpcode opcode, LLVMValueRef value, Type type);

bool lanes_are_f64(LLVMValueRef value);

/* The bits of an f32 or f64, as an i32 or i64. */
LLVMValueRef lanes_bits(Module *module, LLVMValueRef value);

/* The intrinsic `name`, overloaded on the type of its first operand. */
#define lanes_intrinsic(module, name, ...)                                                         \
    lanes_call(module, name, (LLVMValueRef[]){__VA_ARGS__, NULL})
LLVMValueRef lanes_call(Module *module, const char *name, LLVMValueRef *operands);
#define lanes_any(module, mask) lanes_intrinsic(module, "llvm.vector.reduce.or", mask)

/* A phi: `first` if control came from `from[0]`, and `second` if from `from[1]`. */
LLVMValueRef lanes_merge(Module *module, LLVMValueRef first, LLVMValueRef second,
                         LLVMBasicBlockRef from[2]);

/* Of the lanes of `left` followed by `right`, which may be NULL: those that `picks` names, or
 * `count` of them from `first` on, which wrap round at the end. */
LLVMValueRef lanes_shuffle(Module *module, LLVMValueRef left, LLVMValueRef right, const int *picks,
                           int count);
LLVMValueRef lanes_slice(Module *module, LLVMValueRef left, LLVMValueRef right, int first,
                         int count);

/* One instruction each on floats. NaN stays NaN. */
LLVMValueRef lanes_at_most(Module *module, LLVMValueRef value, double limit);
LLVMValueRef lanes_at_least(Module *module, LLVMValueRef value, double limit);

/* Calls a function of scalars on each lane, or libm's function `name` ("sin", which is sinf for
 * f32). `right` may be NULL. */
LLVMValueRef lanes_call_each(Module *module, LLVMValueRef function, LLVMValueRef left,
                             LLVMValueRef right);
LLVMValueRef lanes_call_libm(Module *module, const char *name, Type type, LLVMValueRef left,
                             LLVMValueRef right);
