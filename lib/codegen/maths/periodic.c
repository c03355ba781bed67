/* sin and cos, which take whole half turns away and find the sine of the rest. */
#include "codegen/maths/maths.h"

/* (sin x - x) / x^3 in x^2, to a little beyond pi / 2. They are bent there, so that the rounded
 * result reaches 1 and never passes it. */
static const double sine_f32[] = {-0.16666654F, 0.008332922F, -0.00019799377F, 2.5839418e-06F};
static const double sine_f64[] = {-0.16666666666666685,    0.008333333333335108,
                                  -0.00019841269841838947, 2.7557319309219277e-06,
                                  -2.5052115029931886e-08, 1.6059311850768258e-10,
                                  -7.651771427128711e-13,  2.8048583914041214e-15};

/* As sums of three. All are positive, which keeps the sign of a zero. */
static const double pi_f32[] = {0x1.921fb4p+1, 0x1.4442dp-23, 0x1.846988p-47};
static const double pi_f64[] = {0x1.921fb54442d18p+1, 0x1.1a62633145c06p-53,
                                0x1.c1cd129024e08p-106};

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

/* Below this magnitude the three parts of pi leave enough bits, however much cancels. */
static double nearness_limit(LLVMValueRef value)
{
    return BY_TYPE(value, 0x1p20, 0x1p40);
}

/* sin(rest + half_turns * pi), where only the lowest bit of that integer counts. */
static LLVMValueRef turned_sine(Module *module, LLVMValueRef rest, LLVMValueRef half_turns)
{
    LLVMValueRef square = lanes_multiply(module, rest, rest);
    /* The cube of -0 must be +0, for the sine to be -0. */
    LLVMValueRef cube = multiply_add(module, square, rest, real_like(module, rest, 0));
    LLVMValueRef sine =
        multiply_add(module, POLYNOMIAL_BY_TYPE(module, sine_f32, sine_f64, square), cube, rest);
    LLVMValueRef sign = lanes_apply_integer(module, LLVMShl, half_turns, BY_TYPE(rest, 31, 63));
    return lanes_convert(module, LLVMBitCast,
                         lanes_apply(module, LLVMXor, lanes_bits(module, sine), sign),
                         format_of(rest)->type);
}

/* cos x is sin(x + pi / 2). */
static LLVMValueRef near_sine(Module *module, Op op, LLVMValueRef value)
{
    double rounder = format_of(value)->rounder;
    LLVMValueRef sum = multiply_add(module, value, real_like(module, value, M_1_PI),
                                    real_like(module, value, op == OP_COS ? 0.5 : rounder));
    if (op == OP_COS)
        sum = lanes_apply_real(module, LLVMFAdd, sum, rounder);
    LLVMValueRef taken = lanes_apply_real(module, LLVMFSub, sum, rounder);
    if (op == OP_COS)
        taken = lanes_apply_real(module, LLVMFSub, taken, 0.5);
    const double *pi = BY_TYPE(value, pi_f32, pi_f64);
    for (int i = 0; i < COUNT(pi_f64); i++)
        value = multiply_add(module, taken, real_like(module, value, -pi[i]), value);
    return turned_sine(module, value, lanes_bits(module, sum));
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
static LLVMValueRef count_quarters(Module *module, LLVMValueRef size)
{
    enum { POINT_IN_TABLE = 62 };
    const RealFormat *format = format_of(size);
    const int64_t unit = INT64_C(1) << format->fraction_bits;
    LLVMTypeRef wide = LLVMInt128TypeInContext(module->context);
    LLVMValueRef bits = lanes_bits(module, size);
    LLVMValueRef mantissa = lanes_apply_integer(
        module, LLVMOr, lanes_apply_integer(module, LLVMAnd, bits, unit - 1), unit);
    LLVMValueRef first = lanes_apply_integer(
        module, LLVMAdd, lanes_apply_integer(module, LLVMLShr, bits, format->fraction_bits),
        POINT_IN_TABLE - format->bias - format->fraction_bits);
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

/* pi times the signed fraction that is in the low 127 bits of `count`. */
static LLVMValueRef angle_of_fraction(Module *module, LLVMValueRef count)
{
    enum { PIECE_BITS = 42 }; /* three hold the fraction, each exactly */
    LLVMValueRef pieces[3];
    for (int i = 0; i < COUNT(pieces); i++) {
        LLVMValueRef top = shift_wide(module, LLVMShl, count, 1 + ((unsigned)i * PIECE_BITS));
        LLVMValueRef piece =
            shift_wide(module, i == 0 ? LLVMAShr : LLVMLShr, top, 128 - PIECE_BITS);
        pieces[i] = lanes_apply_real(
            module, LLVMFMul,
            lanes_convert(module, LLVMSIToFP, lanes_convert(module, LLVMTrunc, piece, TYPE_I64),
                          TYPE_F64),
            ldexp(1, -PIECE_BITS * (i + 1)));
    }
    LLVMValueRef head = lanes_add(module, pieces[0], pieces[1]);
    LLVMValueRef tail = lanes_add(
        module, lanes_add(module, lanes_subtract(module, pieces[0], head), pieces[1]), pieces[2]);
    LLVMValueRef small =
        add_multiple(module, lanes_apply_real(module, LLVMFMul, tail, pi_f64[0]), pi_f64[1], head);
    return add_multiple(module, small, pi_f64[0], head);
}

/* Of one f64. A near one gives nonsense, but reads within the table. */
static LLVMValueRef far_scalar_sine(Module *module, Op op, LLVMValueRef value, LLVMValueRef unused)
{
    (void)unused;
    LLVMValueRef size = lanes_at_least(module, real_magnitude(module, value), 1);
    LLVMValueRef count = count_quarters(module, size);
    LLVMValueRef quarter =
        shift_wide(module, LLVMShl, LLVMConstInt(LLVMTypeOf(count), 1, false), 126);
    if (op == OP_COS)
        count = lanes_apply(module, LLVMAdd, count, quarter);
    else
        count = lanes_select(module, lanes_test_real(module, LLVMRealOLT, value, 0),
                             LLVMBuildNeg(module->builder, count, ""), count);
    LLVMValueRef nearest =
        shift_wide(module, LLVMLShr, lanes_apply(module, LLVMAdd, count, quarter), 127);
    LLVMValueRef sine = turned_sine(module, angle_of_fraction(module, count),
                                    lanes_convert(module, LLVMTrunc, nearest, TYPE_I64));
    return real_where(module, size, LLVMRealUEQ, INFINITY, NAN, sine);
}

static LLVMValueRef sine(Module *module, Op op, LLVMValueRef value);

/* An f32 goes on as an f64, for which it may be near, and an f64 a lane at a time. */
static LLVMValueRef far_sine(Module *module, Op op, LLVMValueRef value, LLVMValueRef unused)
{
    static const Routine scalar = {"lane", far_scalar_sine, .stays_a_call = true};
    if (format_of(value)->type == TYPE_F64)
        return lanes_call_each(
            module, routine_function(module, &scalar, op, module_type(module, TYPE_F64, 1)), value,
            unused);
    LLVMValueRef wide = sine(module, op, lanes_convert(module, LLVMFPExt, value, TYPE_F64));
    return lanes_convert(module, LLVMFPTrunc, wide, TYPE_F32);
}

/* So that registers are saved on the way to `rare` alone. */
static void branch_rarely(Module *module, LLVMValueRef condition, LLVMBasicBlockRef rare,
                          LLVMBasicBlockRef usual)
{
    LLVMValueRef branch = LLVMBuildCondBr(module->builder, condition, rare, usual);
    const char *kind = "branch_weights";
    LLVMMetadataRef weights[] = {LLVMMDStringInContext2(module->context, kind, strlen(kind)),
                                 LLVMValueAsMetadata(emit_integer(module, TYPE_I32, 1, 1)),
                                 LLVMValueAsMetadata(emit_integer(module, TYPE_I32, 1, 1 << 20))};
    LLVMMetadataRef node = LLVMMDNodeInContext2(module->context, weights, COUNT(weights));
    LLVMSetMetadata(branch, LLVMGetMDKindIDInContext(module->context, "prof", 4),
                    LLVMMetadataAsValue(module->context, node));
}

static LLVMValueRef sine(Module *module, Op op, LLVMValueRef value)
{
    static const Routine far = {"far", far_sine, .stays_a_call = true};
    /* A lane whose result is dropped may be undefined, and must not make the branch so. */
    value = LLVMBuildFreeze(module->builder, value, "");
    LLVMValueRef is_far =
        lanes_test_real(module, LLVMRealOGE, real_magnitude(module, value), nearness_limit(value));
    LLVMValueRef near = near_sine(module, op, value);
    LLVMBasicBlockRef from[] = {LLVMGetInsertBlock(module->builder), module_block(module)};
    LLVMBasicBlockRef after = module_block(module);
    branch_rarely(module, value_lanes(value) > 1 ? lanes_any(module, is_far) : is_far, from[1],
                  after);
    LLVMPositionBuilderAtEnd(module->builder, from[1]);
    LLVMTypeRef type = LLVMTypeOf(value);
    LLVMValueRef mixed = lanes_select(
        module, is_far,
        module_call(module, routine_function(module, &far, op, type), type, &value, 1), near);
    LLVMBuildBr(module->builder, after);
    LLVMPositionBuilderAtEnd(module->builder, after);
    return lanes_merge(module, near, mixed, from);
}

LLVMValueRef real_sin(Module *module, LLVMValueRef value)
{
    return sine(module, OP_SIN, value);
}

LLVMValueRef real_cos(Module *module, LLVMValueRef value)
{
    return sine(module, OP_COS, value);
}
