/* The language's approximate functions, each written once for f32 and f64 and for any number of
 * lanes. A lane's result depends on its own operands and the target alone.
 *
 * The polynomials are minimax fits (Lawson's iteration), rounded one coefficient at a time from the
 * lowest, with the rest fitted again. tests/programs/arithmetic.c measures the errors. */
#pragma once

#include "codegen/arithmetic.h"
#include "codegen/lanes.h"

#include <math.h>

typedef LLVMValueRef RealFunction(Module *module, LLVMValueRef value);
RealFunction real_exp, real_sigmoid, real_tanh, real_log, real_erf, real_sin, real_cos;
LLVMValueRef real_atan2(Module *module, LLVMValueRef y, LLVMValueRef x);
LLVMValueRef real_pow(Module *module, LLVMValueRef base, LLVMValueRef exponent);

typedef struct {
    Type type;
    int fraction_bits, bias;
    /* Adding this rounds a small number to a whole one, and leaves that in the sum's low bits. */
    double rounder;
    /* The head has so few bits that its product with any exponent is exact. */
    double ln2_head, ln2_tail;
} RealFormat;

const RealFormat *format_of(LLVMValueRef value);

/* Of two values or arrays, the one for the type of `model`. */
#define BY_TYPE(model, f32, f64) (format_of(model)->type == TYPE_F32 ? (f32) : (f64))

/* A number as the sum of two, for twice the precision. */
typedef struct {
    LLVMValueRef head, tail;
} RealPair;

/* The tail may be NULL. It does not count if the head is infinite. */
LLVMValueRef exp_of_pair(Module *module, RealPair value);

/* Quicker, for a value whose result is a normal number. */
LLVMValueRef moderate_exp(Module *module, LLVMValueRef value);

/* 1 / (1 + e^-x), given `small`, which is e^-|x|. */
LLVMValueRef sigmoid_from(Module *module, LLVMValueRef value, LLVMValueRef small);

/* Fused where the target can. sin, cos, pow, atan2 and all f64 code are right only if it is. */
LLVMValueRef multiply_add(Module *module, LLVMValueRef left, LLVMValueRef right,
                          LLVMValueRef addend);
LLVMValueRef add_multiple(Module *module, LLVMValueRef addend, double factor, LLVMValueRef value);

/* The lowest term comes first. */
LLVMValueRef sum_of_powers(Module *module, const LLVMValueRef *terms, int count,
                           LLVMValueRef value);
LLVMValueRef real_polynomial(Module *module, const double *terms, int count, LLVMValueRef value);
#define POLYNOMIAL(module, terms, value) real_polynomial(module, terms, COUNT(terms), value)
#define POLYNOMIAL_BY_TYPE(module, f32, f64, value)                                                \
    BY_TYPE(value, POLYNOMIAL(module, f32, value), POLYNOMIAL(module, f64, value))

#define real_magnitude(module, value) lanes_intrinsic(module, "llvm.fabs", value)

/* `chosen` where `value` passes the test against `limit`. */
LLVMValueRef real_where(Module *module, LLVMValueRef value, LLVMRealPredicate test, double limit,
                        double chosen, LLVMValueRef otherwise);

bool has_avx512(const Module *module);

/* An instruction that portable IR cannot ask for, on a register of 16 to 64 bytes. `second` may be
 * NULL, and `mode`, its immediate, 0 for none. */
LLVMValueRef avx512(Module *module, const char *instruction, LLVMValueRef first,
                    LLVMValueRef second, int mode);

/* The entry that the low four bits of each lane of `chooser` name. It needs all 64 bytes. */
enum { TABLE_ENTRIES = 16 };
LLVMValueRef avx512_look_up(Module *module, const double table[TABLE_ENTRIES],
                            LLVMValueRef chooser);

/* Code that is written once in a module for each operation and type, as a function without effects.
 * LLVM merges and hoists its calls before it inlines them, which it could not do once the code's
 * branches were in the loop. */
typedef struct {
    const char *name;
    LLVMValueRef (*write)(Module *module, Op op, LLVMValueRef left, LLVMValueRef right);
    bool stays_a_call; /* on a CPU; a GPU inlines everything */
} Routine;

/* `type` is that of the result and of the operands, of which `pow` and `atan2` have two. */
LLVMValueRef routine_function(Module *module, const Routine *routine, Op op, LLVMTypeRef type);
