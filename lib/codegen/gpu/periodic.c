/* sin and cos, which begin by taking whole periods away. */
#include "codegen/gpu/doubles.h"

/* The bits after the point, behind a word of zeros. */
static const uint64_t two_over_pi[] = {
    0,
    0xA2F9836E4E441529,
    0xFC2757D1F534DDC0,
    0xDB6295993C439041,
    0xFE5163ABDEBBC561,
    0xB7246E3A424DD2E0,
    0x06492EEA09D1921C,
    0xFE1DEB1CB129A73E,
    0xE88235F52EBB4484,
    0xE99C7026B45F7E41,
    0x3991D639835339F4,
    0x9C845F8BBDF9283B,
    0x1FF897FFDE05980F,
    0xEF2F118B5A0A6D1F,
    0x6D367ECF27CB09B7,
    0x4F463F669E5FEA2D,
    0x7527BAC7EBE5F17B,
    0x3D0739F78A5292EA,
    0x6BFB5FB11F8D5D08,
    0x56033046FC7B6BAB,
};

/* As a sum of three. */
static const double half_pi[] = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54,
                                 -0x1.f1976b7ed8fbcp-110};

/* Up to here those three parts leave enough bits, however much cancels. */
static const double LARGEST_NEAR = 0x1p20;

/* x = quarters * pi / 2 + rest. */
typedef struct {
    LLVMValueRef quarters; /* an i64 of which the two lowest bits count */
    Double rest;
} Angle;

static Angle reduce_near(Module *module, Double size)
{
    Double rounder = real_constant(module, REAL_ROUNDER);
    Double sum = real_fused(module, size, real_constant(module, M_2_PI), rounder);
    Double quarters = lanes_subtract(module, sum, rounder);
    for (int i = 0; i < COUNT(half_pi); i++)
        size = real_fused(module, quarters, real_constant(module, -half_pi[i]), size);
    return (Angle){lanes_bits(module, sum), size};
}

static LLVMValueRef table_word(Module *module, LLVMValueRef position)
{
    const char *name = arena_format(module->arena, "%s_two_over_pi", module->name);
    LLVMTypeRef word = LLVMTypeOf(position);
    LLVMValueRef table = LLVMGetNamedGlobal(module->module, name);
    if (!table) {
        LLVMValueRef words[COUNT(two_over_pi)];
        for (int i = 0; i < COUNT(words); i++)
            words[i] = LLVMConstInt(word, two_over_pi[i], false);
        table = LLVMAddGlobal(module->module, LLVMArrayType2(word, COUNT(words)), name);
        LLVMSetInitializer(table, LLVMConstArray2(word, words, COUNT(words)));
        LLVMSetGlobalConstant(table, true);
        LLVMSetLinkage(table, LLVMInternalLinkage);
    }
    return LLVMBuildLoad2(module->builder, word,
                          LLVMBuildGEP2(module->builder, word, table, &position, 1, ""), "");
}

/* The 64 bits of the table from bit `first` on. */
static LLVMValueRef table_bits(Module *module, LLVMValueRef first)
{
    LLVMValueRef position = lanes_apply_integer(module, LLVMLShr, first, 6);
    LLVMValueRef shift = lanes_apply_integer(module, LLVMAnd, first, 63);
    LLVMValueRef next = table_word(module, lanes_apply_integer(module, LLVMAdd, position, 1));
    next = lanes_apply(module, LLVMLShr, lanes_apply_integer(module, LLVMLShr, next, 1),
                       lanes_apply_integer(module, LLVMXor, shift, 63));
    return lanes_apply(module, LLVMOr,
                       lanes_apply(module, LLVMShl, table_word(module, position), shift), next);
}

static LLVMValueRef shift_wide(Module *module, LLVMOpcode opcode, LLVMValueRef wide, unsigned count)
{
    return lanes_apply(module, opcode, wide, LLVMConstInt(LLVMTypeOf(wide), count, false));
}

/* x * 2 / pi modulo 4, as an i128 with two bits before the point. This is Payne and Hanek's way:
 * the bits of 2 / pi that would only give multiples of 4 are passed over. */
static LLVMValueRef count_quarters(Module *module, Double size)
{
    enum { POINT_IN_TABLE = 62 };
    const int64_t unit = INT64_C(1) << REAL_FRACTION_BITS;
    LLVMTypeRef wide = LLVMInt128TypeInContext(module->context);
    LLVMValueRef bits = lanes_bits(module, size);
    LLVMValueRef mantissa = lanes_apply_integer(
        module, LLVMOr, lanes_apply_integer(module, LLVMAnd, bits, unit - 1), unit);
    LLVMValueRef first = lanes_apply_integer(
        module, LLVMAdd, lanes_apply_integer(module, LLVMLShr, bits, REAL_FRACTION_BITS),
        POINT_IN_TABLE - REAL_EXPONENT_BIAS - REAL_FRACTION_BITS);
    LLVMValueRef products[3];
    for (int i = 0; i < COUNT(products); i++) {
        LLVMValueRef word =
            table_bits(module, lanes_apply_integer(module, LLVMAdd, first, INT64_C(64) * i));
        products[i] =
            lanes_apply(module, LLVMMul, LLVMBuildZExt(module->builder, mantissa, wide, ""),
                        LLVMBuildZExt(module->builder, word, wide, ""));
    }
    LLVMValueRef sum =
        lanes_apply(module, LLVMAdd, shift_wide(module, LLVMShl, products[0], 64), products[1]);
    return lanes_apply(module, LLVMAdd, sum, shift_wide(module, LLVMLShr, products[2], 64));
}

static Angle reduce_far(Module *module, Double size)
{
    enum { PIECE_BITS = 42 }; /* three hold the fraction, each exactly */
    LLVMValueRef count = count_quarters(module, size);
    Double pieces[3];
    for (int i = 0; i < COUNT(pieces); i++) {
        /* The highest is signed, which takes the fraction to the nearest quarter. */
        LLVMValueRef top = shift_wide(module, LLVMShl, count, 2 + ((unsigned)i * PIECE_BITS));
        LLVMValueRef piece =
            shift_wide(module, i == 0 ? LLVMAShr : LLVMLShr, top, 128 - PIECE_BITS);
        pieces[i] = lanes_apply_real(
            module, LLVMFMul,
            lanes_convert(module, LLVMSIToFP, lanes_convert(module, LLVMTrunc, piece, TYPE_I64),
                          TYPE_F64),
            ldexp(1, -PIECE_BITS * (i + 1)));
    }
    Double head = lanes_add(module, pieces[0], pieces[1]);
    Double tail = lanes_add(
        module, lanes_add(module, lanes_subtract(module, pieces[0], head), pieces[1]), pieces[2]);
    Double small = real_fused(module, head, real_constant(module, half_pi[1]),
                              lanes_apply_real(module, LLVMFMul, tail, half_pi[0]));
    LLVMValueRef eighths =
        lanes_convert(module, LLVMTrunc, shift_wide(module, LLVMLShr, count, 125), TYPE_I64);
    return (Angle){
        lanes_apply_integer(module, LLVMLShr, lanes_apply_integer(module, LLVMAdd, eighths, 1), 1),
        real_fused(module, head, real_constant(module, half_pi[0]), small)};
}

/* Infinity and NaN go the near way, which makes NaN of them. */
static Angle reduce(Module *module, Double size)
{
    Angle near = reduce_near(module, size);
    LLVMBasicBlockRef from[] = {LLVMGetInsertBlock(module->builder), module_block(module)};
    LLVMBasicBlockRef after = module_block(module);
    LLVMValueRef is_far =
        lanes_apply(module, LLVMAnd, lanes_test_real(module, LLVMRealOGE, size, LARGEST_NEAR),
                    lanes_test_real(module, LLVMRealOLT, size, INFINITY));
    LLVMBuildCondBr(module->builder, is_far, from[1], after);
    LLVMPositionBuilderAtEnd(module->builder, from[1]);
    Angle far = reduce_far(module, size);
    LLVMBuildBr(module->builder, after);
    LLVMPositionBuilderAtEnd(module->builder, after);
    LLVMValueRef quarters = lanes_merge(module, near.quarters, far.quarters, from);
    return (Angle){quarters, lanes_merge(module, near.rest, far.rest, from)};
}

/* (sin x - x) / x^3 for a `power` of 3, and (cos x - 1) / x^2 for 2, by Taylor's series. */
static Double series_from(Module *module, int power, Double square)
{
    enum { TERMS = 8 };
    double terms[TERMS] = {power == 2 ? -1.0 / 2 : -1.0 / 6};
    for (int i = 1; i < TERMS; i++, power += 2)
        terms[i] = -terms[i - 1] / ((power + 1) * (power + 2));
    return real_polynomial(module, terms, TERMS, square);
}

static LLVMValueRef has_bit(Module *module, LLVMValueRef integer, int64_t bit)
{
    return lanes_test_integer(module, LLVMIntNE, lanes_apply_integer(module, LLVMAnd, integer, bit),
                              0);
}

/* sin(|x| + `ahead` * pi / 2). */
static Double shifted_sine(Module *module, Double value, int ahead)
{
    Angle angle = reduce(module, lanes_intrinsic(module, "llvm.fabs", value));
    LLVMValueRef quarters = lanes_apply_integer(module, LLVMAdd, angle.quarters, ahead);
    Double square = lanes_multiply(module, angle.rest, angle.rest);
    Double cube = lanes_multiply(module, square, angle.rest);
    Double sine = real_fused(module, series_from(module, 3, square), cube, angle.rest);
    Double cosine =
        real_fused(module, series_from(module, 2, square), square, real_constant(module, 1));
    Double result = lanes_select(module, has_bit(module, quarters, 1), cosine, sine);
    return lanes_select(module, has_bit(module, quarters, 2), lanes_negate(module, result), result);
}

Double real_sin(Module *module, Double value)
{
    Double sign = lanes_intrinsic(module, "llvm.copysign", real_constant(module, 1), value);
    return lanes_multiply(module, sign, shifted_sine(module, value, 0));
}

Double real_cos(Module *module, Double value)
{
    return shifted_sine(module, value, 1);
}
