/* Chooses the code for a function, and fits its operands to the registers that the code needs. */
#include "codegen/maths/maths.h"

static LLVMValueRef plain_rsqrt(Module *module, LLVMValueRef value)
{
    LLVMValueRef root = lanes_intrinsic(module, "llvm.sqrt", value);
    return lanes_apply(module, LLVMFDiv, real_like(module, value, 1), root);
}

/* One step of Newton's method, which would turn the right estimates of 0 and infinity into NaN. */
static LLVMValueRef real_rsqrt(Module *module, LLVMValueRef value)
{
    if (!has_avx512(module))
        return plain_rsqrt(module, value);
    LLVMValueRef estimate = avx512(module, "rsqrt14", value, NULL, 0);
    LLVMValueRef root = lanes_multiply(module, value, estimate);
    LLVMValueRef miss =
        multiply_add(module, lanes_negate(module, root), estimate, real_like(module, value, 1));
    LLVMValueRef better =
        multiply_add(module, lanes_apply_real(module, LLVMFMul, estimate, 0.5), miss, estimate);
    return lanes_select(module, lanes_test_real(module, LLVMRealUNO, miss, 0), estimate, better);
}

static LLVMValueRef write_function(Module *module, Op op, LLVMValueRef left, LLVMValueRef right)
{
    static RealFunction *const functions[OP_COUNT] = {
        [OP_EXP] = real_exp,   [OP_LOG] = real_log,         [OP_SIN] = real_sin,
        [OP_COS] = real_cos,   [OP_ERF] = real_erf,         [OP_RSQRT] = real_rsqrt,
        [OP_TANH] = real_tanh, [OP_SIGMOID] = real_sigmoid,
    };
    if (right)
        return (op == OP_POW ? real_pow : real_atan2)(module, left, right);
    return functions[op](module, left);
}

/* The others are short, have no branch, and do without a fused multiply-add. */
static bool is_long(Op op, Type type)
{
    return type == TYPE_F64 || op == OP_SIN || op == OP_COS || op == OP_POW || op == OP_ATAN2;
}

static LLVMValueRef apply(Module *module, Op op, LLVMValueRef left, LLVMValueRef right)
{
    static const Routine whole = {"whole", .write = write_function};
    if (!is_long(op, format_of(left)->type))
        return write_function(module, op, left, right);
    return module_call(module, routine_function(module, &whole, op, LLVMTypeOf(left)),
                       LLVMTypeOf(left), (LLVMValueRef[]){left, right}, right ? 2 : 1);
}

/* `count` lanes from `first` on, of a scalar too. NULL stays NULL. */
static LLVMValueRef some_lanes(Module *module, LLVMValueRef value, int first, int count)
{
    if (value && value_lanes(value) == 1)
        value = LLVMBuildBitCast(module->builder, value, LLVMVectorType(LLVMTypeOf(value), 1), "");
    return value ? lanes_slice(module, value, NULL, first, count) : NULL;
}

/* An instruction that is asked for by name takes 16 to 64 bytes, and a table's look-up all 64.
 * Other values are repeated or halved to fit, so that every width gets the same bits. */
static LLVMValueRef at_register_width(Module *module, Op op, LLVMValueRef left, LLVMValueRef right)
{
    int lanes = value_lanes(left);
    int most = BY_TYPE(left, 16, 8);
    int fewest = op == OP_ERF || op == OP_POW ? most : most / 4;
    if (lanes > most) {
        LLVMValueRef halves[2];
        for (int i = 0; i < 2; i++) {
            LLVMValueRef half = some_lanes(module, left, i * lanes / 2, lanes / 2);
            halves[i] = at_register_width(module, op, half,
                                          some_lanes(module, right, i * lanes / 2, lanes / 2));
        }
        return lanes_slice(module, halves[0], halves[1], 0, lanes);
    }
    if (lanes >= fewest)
        return apply(module, op, left, right);
    LLVMValueRef repeated = some_lanes(module, left, 0, fewest);
    LLVMValueRef result = apply(module, op, repeated, some_lanes(module, right, 0, fewest));
    return LLVMBuildBitCast(module->builder, some_lanes(module, result, 0, lanes), LLVMTypeOf(left),
                            "");
}

static LLVMValueRef by_libm(Module *module, Op op, Type type, LLVMValueRef left, LLVMValueRef right)
{
    if (op != OP_SIGMOID)
        return lanes_call_libm(module, op_name(op), type, left, right);
    LLVMValueRef below = lanes_negate(module, real_magnitude(module, left));
    return sigmoid_from(module, left, lanes_call_libm(module, "exp", type, below, NULL));
}

LLVMValueRef emit_function(Module *module, Op op, Type type, LLVMValueRef left, LLVMValueRef right)
{
    if (op == OP_RSQRT && type == TYPE_F64)
        return plain_rsqrt(module, left);
    if (is_long(op, type) && !can_fuse(module))
        return by_libm(module, op, type, left, right);
    return has_avx512(module) ? at_register_width(module, op, left, right)
                              : apply(module, op, left, right);
}

void replace_libm(Module *module)
{
    static const Op ops[] = {OP_EXP, OP_LOG, OP_POW, OP_TANH, OP_ERF, OP_SIN, OP_COS, OP_ATAN2};
    module->fuses_by_libm = true;
    for (int i = 0; i < 2 * COUNT(ops); i++) {
        Op op = ops[i / 2];
        const char *name = arena_format(module->arena, "%s%s", op_name(op), i % 2 ? "f" : "");
        LLVMValueRef theirs = LLVMGetNamedFunction(module->module, name);
        if (!theirs)
            continue;
        static const Routine own = {"own", write_function, .stays_a_call = true};
        LLVMTypeRef type = LLVMGetReturnType(LLVMGlobalGetValueType(theirs));
        LLVMReplaceAllUsesWith(theirs, routine_function(module, &own, op, type));
    }
}
