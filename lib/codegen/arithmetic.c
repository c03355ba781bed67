#include "codegen/arithmetic.h"

#include "codegen/lanes.h"

static const struct {
    LLVMOpcode integer, real;
} instructions[OP_COUNT] = {
    [OP_ADD] = {LLVMAdd, LLVMFAdd},  [OP_SUB] = {LLVMSub, LLVMFSub},
    [OP_MUL] = {LLVMMul, LLVMFMul},  [OP_DIV] = {.real = LLVMFDiv},
    [OP_AND] = {.integer = LLVMAnd}, [OP_OR] = {.integer = LLVMOr},
    [OP_XOR] = {.integer = LLVMXor},
};

static const char *const real_intrinsics[OP_COUNT] = {[OP_ABS] = "llvm.fabs",
                                                      [OP_SQRT] = "llvm.sqrt",
                                                      [OP_FLOOR] = "llvm.floor",
                                                      [OP_ROUND] = "llvm.rint"};

static const struct {
    LLVMIntPredicate with_sign, without_sign;
    LLVMRealPredicate real;
} comparisons[OP_COUNT] = {
    [OP_LT] = {LLVMIntSLT, LLVMIntULT, LLVMRealOLT},
    [OP_LE] = {LLVMIntSLE, LLVMIntULE, LLVMRealOLE},
    [OP_GT] = {LLVMIntSGT, LLVMIntUGT, LLVMRealOGT},
    [OP_GE] = {LLVMIntSGE, LLVMIntUGE, LLVMRealOGE},
    [OP_EQ] = {LLVMIntEQ, LLVMIntEQ, LLVMRealOEQ},
    [OP_NE] = {LLVMIntNE, LLVMIntNE, LLVMRealUNE},
};

static bool is_signed(Type type)
{
    return type_info[type].lowest < 0;
}

LLVMValueRef emit_integer(Module *module, Type type, int lanes, int64_t value)
{
    LLVMValueRef wide = LLVMConstInt(module_type(module, TYPE_I64, 1), (uint64_t)value, true);
    return constant_splat(module, emit_cast(module, TYPE_I64, type, wide), lanes);
}

LLVMValueRef emit_real(Module *module, Type type, int lanes, double value)
{
    LLVMValueRef wide = LLVMConstReal(module_type(module, TYPE_F64, 1), value);
    return constant_splat(module, emit_cast(module, TYPE_F64, type, wide), lanes);
}

bool can_fuse(const Module *module)
{
    const Target *target = &module->task->target;
    return module->fuses_by_libm || target_has(target, "fma") || target_has(target, "neon") ||
           target_is_gpu(target);
}

LLVMValueRef emit_multiply_add(Module *module, Type type, LLVMValueRef left, LLVMValueRef right,
                               LLVMValueRef addend)
{
    if (!type_info[type].is_float)
        return lanes_apply(module, LLVMAdd, lanes_apply(module, LLVMMul, left, right), addend);
    /* llvm.fmuladd would leave it to LLVM, which fuses constants even where it cannot fuse code. */
    if (!can_fuse(module))
        return lanes_add(module, lanes_multiply(module, left, right), addend);
    return lanes_intrinsic(module, "llvm.fma", left, right, addend);
}

static LLVMValueRef compare(Module *module, Op op, Type type, LLVMValueRef left, LLVMValueRef right)
{
    if (type_info[type].is_float)
        return LLVMBuildFCmp(module->builder, comparisons[op].real, left, right, "");
    LLVMIntPredicate test =
        is_signed(type) ? comparisons[op].with_sign : comparisons[op].without_sign;
    return LLVMBuildICmp(module->builder, test, left, right, "");
}

/* The constant that every lane holds, if it is one above 0; else 0. */
static int64_t positive_constant(Type type, LLVMValueRef value)
{
    if (!LLVMIsConstant(value))
        return 0;
    LLVMValueRef first = value_lanes(value) == 1 ? value : LLVMGetAggregateElement(value, 0);
    if (!first || !LLVMIsAConstantInt(first))
        return 0;
    for (int lane = 1; lane < value_lanes(value); lane++) {
        if (LLVMGetAggregateElement(value, (unsigned)lane) != first)
            return 0;
    }
    int64_t constant = type_wrap(type, LLVMConstIntGetSExtValue(first));
    return constant > 0 ? constant : 0;
}

static LLVMValueRef quotient_by_constant(Module *module, Type type, LLVMValueRef value,
                                         int64_t divisor)
{
    if ((divisor & (divisor - 1)) == 0)
        return lanes_apply_integer(module, is_signed(type) ? LLVMAShr : LLVMLShr, value,
                                   __builtin_ctzll((uint64_t)divisor));
    if (!is_signed(type))
        return lanes_apply_integer(module, LLVMUDiv, value, divisor);
    /* Below zero, the floor of x / d is ~(~x / d), where ~x is not negative. */
    LLVMValueRef sign =
        lanes_apply_integer(module, LLVMAShr, value, (8 * type_info[type].bytes) - 1);
    LLVMValueRef flipped = lanes_apply(module, LLVMXor, value, sign);
    return lanes_apply(module, LLVMXor, lanes_apply_integer(module, LLVMUDiv, flipped, divisor),
                       sign);
}

static LLVMValueRef divide_by_constant(Module *module, Op op, Type type, LLVMValueRef value,
                                       int64_t divisor)
{
    if (op == OP_MOD && (divisor & (divisor - 1)) == 0)
        return lanes_apply_integer(module, LLVMAnd, value, divisor - 1);
    LLVMValueRef quotient = quotient_by_constant(module, type, value, divisor);
    if (op == OP_DIV)
        return quotient;
    return lanes_apply(module, LLVMSub, value,
                       lanes_apply_integer(module, LLVMMul, quotient, divisor));
}

/* The divisor is neither 0 nor -1. */
static LLVMValueRef divide_signed(Module *module, Op op, LLVMValueRef value, LLVMValueRef divisor)
{
    LLVMValueRef rest = lanes_apply(module, LLVMSRem, value, divisor);
    LLVMValueRef inexact = lanes_test_integer(module, LLVMIntNE, rest, 0);
    LLVMValueRef signs_differ =
        lanes_test_integer(module, LLVMIntSLT, lanes_apply(module, LLVMXor, rest, divisor), 0);
    LLVMValueRef rounded_up = lanes_apply(module, LLVMAnd, inexact, signs_differ);
    if (op == OP_MOD)
        return lanes_select(module, rounded_up, lanes_apply(module, LLVMAdd, rest, divisor), rest);
    LLVMValueRef quotient = lanes_apply(module, LLVMSDiv, value, divisor);
    return lanes_select(module, rounded_up, lanes_apply_integer(module, LLVMSub, quotient, 1),
                        quotient);
}

static LLVMValueRef divide(Module *module, Op op, Type type, LLVMValueRef value,
                           LLVMValueRef divisor)
{
    int64_t constant = positive_constant(type, divisor);
    if (constant > 0)
        return divide_by_constant(module, op, type, value, constant);
    /* An undefined lane could pass the tests below as one value and divide as another. */
    divisor = LLVMBuildFreeze(module->builder, divisor, "");
    /* 0 traps, and so does -1 under the lowest value. Both divide as 1, which leaves no rest, and
     * their quotient is the product. */
    LLVMValueRef traps = lanes_test_integer(module, LLVMIntEQ, divisor, 0);
    if (is_signed(type))
        traps =
            lanes_apply(module, LLVMOr, traps, lanes_test_integer(module, LLVMIntEQ, divisor, -1));
    LLVMValueRef safe = lanes_select(module, traps, integer_like(module, divisor, 1), divisor);
    LLVMValueRef result =
        is_signed(type) ? divide_signed(module, op, value, safe)
                        : lanes_apply(module, op == OP_DIV ? LLVMUDiv : LLVMURem, value, safe);
    if (op == OP_MOD)
        return result;
    return lanes_select(module, traps, lanes_apply(module, LLVMMul, value, divisor), result);
}

/* LLVM's shifts give poison from the type's width on. */
static LLVMValueRef shift(Module *module, Op op, Type type, LLVMValueRef value, LLVMValueRef count)
{
    int width = 8 * type_info[type].bytes;
    LLVMOpcode rightwards = is_signed(type) ? LLVMAShr : LLVMLShr;
    LLVMOpcode opcode = op == OP_SHL ? LLVMShl : rightwards;
    if (width == 64)
        return lanes_apply(module, opcode, value, count);
    LLVMValueRef within = lanes_test_integer(module, LLVMIntULT, count, width);
    if (opcode == LLVMAShr)
        return lanes_apply(
            module, opcode, value,
            lanes_select(module, within, count, integer_like(module, count, width - 1)));
    return lanes_select(module, within, lanes_apply(module, opcode, value, count),
                        integer_like(module, value, 0));
}

static LLVMValueRef integer_operation(Module *module, Op op, Type type, LLVMValueRef left,
                                      LLVMValueRef right)
{
    switch (op) {
    case OP_DIV:
    case OP_MOD:
        return divide(module, op, type, left, right);
    case OP_SHL:
    case OP_SHR:
        return shift(module, op, type, left, right);
    case OP_NEG:
        return LLVMBuildNeg(module->builder, left, "");
    case OP_ABS:
        if (!is_signed(type))
            return left;
        return lanes_select(module, lanes_test_integer(module, LLVMIntSLT, left, 0),
                            LLVMBuildNeg(module->builder, left, ""), left);
    default:
        return lanes_apply(module, instructions[op].integer, left, right);
    }
}

/* The result has the divisor's sign, as with integers. */
static LLVMValueRef real_modulo(Module *module, Type type, LLVMValueRef value, LLVMValueRef divisor)
{
    LLVMValueRef rest = lanes_call_libm(module, "fmod", type, value, divisor);
    LLVMValueRef inexact = lanes_test_real(module, LLVMRealONE, rest, 0);
    LLVMValueRef rest_below = lanes_test_real(module, LLVMRealOLT, rest, 0);
    LLVMValueRef signs_differ =
        lanes_apply(module, LLVMXor, rest_below, lanes_test_real(module, LLVMRealOLT, divisor, 0));
    LLVMValueRef rounded_up = lanes_apply(module, LLVMAnd, inexact, signs_differ);
    return lanes_select(module, rounded_up, lanes_add(module, rest, divisor), rest);
}

/* Squares and cubes are common, and need no logarithm. The choice folds if the exponent is a
 * constant, and is otherwise made as the kernel runs, so that unrolling changes no result. */
static LLVMValueRef power(Module *module, Type type, LLVMValueRef base, LLVMValueRef exponent)
{
    LLVMValueRef square = lanes_multiply(module, base, base);
    LLVMValueRef result = emit_function(module, OP_POW, type, base, exponent);
    result = lanes_select(module, lanes_test_real(module, LLVMRealOEQ, exponent, 3),
                          lanes_multiply(module, square, base), result);
    return lanes_select(module, lanes_test_real(module, LLVMRealOEQ, exponent, 2), square, result);
}

static LLVMValueRef real_operation(Module *module, Op op, Type type, LLVMValueRef left,
                                   LLVMValueRef right)
{
    if (instructions[op].real)
        return lanes_apply(module, instructions[op].real, left, right);
    if (real_intrinsics[op])
        return lanes_intrinsic(module, real_intrinsics[op], left);
    switch (op) {
    case OP_MOD:
        return real_modulo(module, type, left, right);
    case OP_POW:
        return power(module, type, left, right);
    case OP_NEG:
        return lanes_negate(module, left);
    default:
        return emit_function(module, op, type, left, right);
    }
}

LLVMValueRef emit_operation(Module *module, Op op, Type type, LLVMValueRef left, LLVMValueRef right)
{
    if (op >= OP_LT && op <= OP_NE)
        return compare(module, op, type, left, right);
    if (op == OP_MIN || op == OP_MAX) {
        /* One instruction on NEON and GPUs, as the comparison and choice below are on x86. It is
         * symmetric, so all the threads that share a reduction get one result, also of NaN. */
        const Target *target = &module->task->target;
        if (type_info[type].is_float && (target_has(target, "neon") || target_is_gpu(target)))
            return lanes_intrinsic(module, op == OP_MIN ? "llvm.minnum" : "llvm.maxnum", left,
                                   right);
        LLVMValueRef wins = compare(module, op == OP_MIN ? OP_LT : OP_GT, type, left, right);
        return lanes_select(module, wins, left, right);
    }
    if (type_info[type].is_float)
        return real_operation(module, op, type, left, right);
    return integer_operation(module, op, type, left, right);
}
