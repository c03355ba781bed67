/* Changes of type. LLVM's own saturating casts go lane by lane, and its f16 and bf16 conversions
 * call a compiler's runtime library, so both are written out here. A constant gives a constant. */
#include "codegen/arithmetic.h"
#include "codegen/lanes.h"

enum {
    SINGLE_MAGNITUDE = 0x7FFFFFFF,
    SINGLE_INFINITY = 0x7F800000,
    HALF_INFINITY = 0x7C00,
    HALF_NAN = 0x7E00,
    HALF_SIGN = 0x8000,
    HALF_LEAST_NORMAL = 0x400,
    HALF_DROPPED_BITS = 13,
    HALF_REBIAS = (127 - 15) << 23,
};

static bool converts_halves(const Module *module)
{
    return target_has(&module->task->target, "f16c") || target_has(&module->task->target, "neon") ||
           target_is_gpu(&module->task->target);
}

static LLVMTypeRef native_half(Module *module, int lanes)
{
    LLVMTypeRef half = LLVMHalfTypeInContext(module->context);
    return lanes == 1 ? half : LLVMVectorType(half, (unsigned)lanes);
}

static LLVMValueRef widen_bf16(Module *module, LLVMValueRef stored)
{
    LLVMValueRef bits = lanes_convert(module, LLVMZExt, stored, TYPE_I32);
    return lanes_convert(module, LLVMBitCast, lanes_apply_integer(module, LLVMShl, bits, 16),
                         TYPE_F32);
}

static LLVMValueRef widen_f16(Module *module, LLVMValueRef stored)
{
    if (converts_halves(module)) {
        LLVMTypeRef half = native_half(module, value_lanes(stored));
        return lanes_convert(module, LLVMFPExt, LLVMBuildBitCast(module->builder, stored, half, ""),
                             TYPE_F32);
    }
    LLVMValueRef bits = lanes_convert(module, LLVMZExt, stored, TYPE_I32);
    LLVMValueRef magnitude = lanes_apply_integer(module, LLVMAnd, bits, HALF_SIGN - 1);
    LLVMValueRef moved = lanes_apply_integer(module, LLVMShl, magnitude, HALF_DROPPED_BITS);
    LLVMValueRef normal = lanes_apply_integer(module, LLVMAdd, moved, HALF_REBIAS);
    LLVMValueRef not_finite = lanes_apply_integer(module, LLVMOr, moved, SINGLE_INFINITY);
    LLVMValueRef units = lanes_convert(module, LLVMSIToFP, magnitude, TYPE_F32);
    LLVMValueRef subnormal = lanes_bits(module, lanes_apply_real(module, LLVMFMul, units, 0x1p-24));
    LLVMValueRef result =
        lanes_select(module, lanes_test_integer(module, LLVMIntSLT, magnitude, HALF_INFINITY),
                     normal, not_finite);
    result =
        lanes_select(module, lanes_test_integer(module, LLVMIntSLT, magnitude, HALF_LEAST_NORMAL),
                     subnormal, result);
    LLVMValueRef sign = lanes_apply_integer(module, LLVMAnd, bits, HALF_SIGN);
    result = lanes_apply(module, LLVMOr, result, lanes_apply_integer(module, LLVMShl, sign, 16));
    return lanes_convert(module, LLVMBitCast, result, TYPE_F32);
}

/* Drops the low `count` bits, rounding to the nearest even. */
static LLVMValueRef shift_to_nearest(Module *module, LLVMValueRef bits, int count)
{
    LLVMValueRef kept = lanes_apply_integer(module, LLVMLShr, bits, count);
    LLVMValueRef odd = lanes_apply_integer(module, LLVMAnd, kept, 1);
    LLVMValueRef raised = lanes_apply_integer(module, LLVMAdd, bits, (1 << (count - 1)) - 1);
    return lanes_apply_integer(module, LLVMLShr, lanes_apply(module, LLVMAdd, raised, odd), count);
}

static LLVMValueRef narrow_to_bf16(Module *module, LLVMValueRef single)
{
    enum { QUIET = 0x40 };
    LLVMValueRef bits = lanes_bits(module, single);
    LLVMValueRef rounded = shift_to_nearest(module, bits, 16);
    LLVMValueRef nan =
        lanes_apply_integer(module, LLVMOr, lanes_apply_integer(module, LLVMLShr, bits, 16), QUIET);
    LLVMValueRef is_nan = lanes_test_real(module, LLVMRealUNO, single, 0);
    return lanes_convert(module, LLVMTrunc, lanes_select(module, is_nan, nan, rounded), TYPE_BF16);
}

static LLVMValueRef narrow_to_f16(Module *module, LLVMValueRef single)
{
    if (converts_halves(module)) {
        LLVMTypeRef half = native_half(module, value_lanes(single));
        return lanes_convert(module, LLVMBitCast,
                             LLVMBuildFPTrunc(module->builder, single, half, ""), TYPE_F16);
    }
    LLVMValueRef bits = lanes_bits(module, single);
    LLVMValueRef magnitude = lanes_apply_integer(module, LLVMAnd, bits, SINGLE_MAGNITUDE);
    LLVMValueRef size = lanes_convert(module, LLVMBitCast, magnitude, TYPE_F32);
    LLVMValueRef normal = shift_to_nearest(
        module, lanes_apply_integer(module, LLVMSub, magnitude, HALF_REBIAS), HALF_DROPPED_BITS);
    /* Just above 0.5, floats are as far apart as subnormal halves, so this sum rounds. */
    LLVMValueRef subnormal = lanes_bits(module, lanes_apply_real(module, LLVMFAdd, size, 0.5));
    LLVMValueRef result = lanes_select(module, lanes_test_real(module, LLVMRealOLT, size, 0x1p-14),
                                       subnormal, normal);
    result = lanes_select(module, lanes_test_real(module, LLVMRealOGE, size, 0x1p16),
                          integer_like(module, bits, HALF_INFINITY), result);
    result = lanes_select(module, lanes_test_real(module, LLVMRealUNO, size, 0),
                          integer_like(module, bits, HALF_NAN), result);
    LLVMValueRef sign = lanes_apply_integer(
        module, LLVMAnd, lanes_apply_integer(module, LLVMLShr, bits, 16), HALF_SIGN);
    return lanes_convert(module, LLVMTrunc, lanes_apply(module, LLVMOr, result, sign), TYPE_F16);
}

/* Rounding an inexact value to its odd neighbour never makes a tie, so a later rounding to fewer
 * bits gives what one rounding would have. */
static LLVMValueRef double_to_odd_single(Module *module, LLVMValueRef value)
{
    LLVMBuilderRef builder = module->builder;
    LLVMValueRef nearest = lanes_convert(module, LLVMFPTrunc, value, TYPE_F32);
    LLVMValueRef back = lanes_convert(module, LLVMFPExt, nearest, TYPE_F64);
    LLVMValueRef inexact = LLVMBuildFCmp(builder, LLVMRealONE, back, value, "");
    LLVMValueRef above = LLVMBuildFCmp(builder, LLVMRealOGT, back, value, "");
    LLVMValueRef outwards =
        lanes_apply(module, LLVMXor, above, lanes_test_real(module, LLVMRealOLT, value, 0));
    LLVMValueRef bits = lanes_bits(module, nearest);
    LLVMValueRef truncated =
        lanes_apply(module, LLVMSub, bits, lanes_convert(module, LLVMZExt, outwards, TYPE_I32));
    LLVMValueRef odd = lanes_apply_integer(module, LLVMOr, truncated, 1);
    return lanes_convert(module, LLVMBitCast, lanes_select(module, inexact, odd, bits), TYPE_F32);
}

/* The same for an i64, to bits that an f64 holds exactly. */
static LLVMValueRef long_to_odd_long(Module *module, LLVMValueRef value)
{
    enum { LOW_BITS = 0x7FF };
    const int64_t exact = INT64_C(1) << 53;
    LLVMValueRef low = lanes_apply_integer(module, LLVMAnd, value, LOW_BITS);
    LLVMValueRef carried = lanes_apply_integer(module, LLVMAdd, low, LOW_BITS);
    LLVMValueRef odd = lanes_apply_integer(module, LLVMAnd,
                                           lanes_apply(module, LLVMOr, value, carried), ~LOW_BITS);
    LLVMValueRef fits = lanes_test_integer(
        module, LLVMIntULT, lanes_apply_integer(module, LLVMAdd, value, exact), 2 * exact);
    return lanes_select(module, fits, value, odd);
}

static LLVMValueRef integer_to_real(Module *module, Type from, Type to, LLVMValueRef value)
{
    return lanes_convert(module, type_info[from].lowest < 0 ? LLVMSIToFP : LLVMUIToFP, value, to);
}

/* An f32 that rounds to f16 or bf16 as `value` does. */
static LLVMValueRef before_narrowing(Module *module, Type from, LLVMValueRef value)
{
    if (from == TYPE_F32)
        return value;
    if (type_info[from].bytes <= 2)
        return integer_to_real(module, from, TYPE_F32, value);
    if (from == TYPE_I64)
        value = long_to_odd_long(module, value);
    if (from != TYPE_F64)
        value = integer_to_real(module, from, TYPE_F64, value);
    return double_to_odd_single(module, value);
}

static LLVMValueRef saturate(Module *module, Type from, Type to, LLVMValueRef value)
{
    const TypeInfo *info = &type_info[to];
    value = lanes_select(module, lanes_test_real(module, LLVMRealORD, value, 0), value,
                         real_like(module, value, 0));
    value = lanes_at_least(module, value, (double)info->lowest);
    LLVMOpcode opcode = to == TYPE_U32 ? LLVMFPToUI : LLVMFPToSI;
    if (info->bytes < type_info[from].bytes) {
        value = lanes_at_most(module, value, (double)info->highest);
        return lanes_convert(module, LLVMTrunc, lanes_convert(module, opcode, value, TYPE_I32), to);
    }
    /* The float type cannot hold the highest integer, but it holds the power of two above. */
    double beyond = (double)((uint64_t)info->highest + 1);
    LLVMValueRef converted = lanes_convert(module, opcode, value, to);
    return lanes_select(module, lanes_test_real(module, LLVMRealOLT, value, beyond), converted,
                        integer_like(module, converted, info->highest));
}

LLVMValueRef emit_cast(Module *module, Type from, Type to, LLVMValueRef value)
{
    if (from != to && type_only_stores(from)) {
        value = from == TYPE_F16 ? widen_f16(module, value) : widen_bf16(module, value);
        from = TYPE_F32;
    }
    if (from == to)
        return value;
    if (type_only_stores(to)) {
        value = before_narrowing(module, from, value);
        return to == TYPE_F16 ? narrow_to_f16(module, value) : narrow_to_bf16(module, value);
    }
    if (type_info[from].is_float && type_info[to].is_float)
        return lanes_convert(module, to == TYPE_F64 ? LLVMFPExt : LLVMFPTrunc, value, to);
    if (type_info[from].is_float)
        return saturate(module, from, to, value);
    if (type_info[to].is_float)
        return integer_to_real(module, from, to, value);
    return LLVMBuildIntCast2(module->builder, value, module_type_like(module, to, value),
                             type_info[from].lowest < 0, "");
}
