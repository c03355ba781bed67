/* The polynomials are minimax fits (Lawson's iteration), rounded to f32 one coefficient at a time
 * from the lowest, with the rest fitted again. tests/programs/arithmetic.c measures the errors. */

#include "codegen/arithmetic.h"
#include "codegen/lanes.h"

#include <math.h>

enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127 };
enum { AVX512_FEWEST_LANES = 4, AVX512_LANES = 16 };

/* From these arguments outwards, the f32 result is infinity, zero or one. */
enum { EXP_OVERFLOWS = 89, EXP_UNDERFLOWS = -105, TANH_IS_ONE = 10, ERF_IS_ONE = 4 };

/* Just below 15.5 / 4, which would round to a seventeenth piece. */
static const double LAST_ERF_PIECE_END = 3.874;

/* Adding this rounds a small float to a whole number, and leaves that in the sum's low bits. */
static const double rounder = 0x1.8p23;

/* e^r, and (e^r - 1 - r) / r^2, for |r| <= ln 2 / 2. */
static const float exp_terms[] = {1,          0.9999997F,   0.49999148F,
                                  0.1666765F, 0.041898157F, 0.008289483F};
static const float expm1_terms[] = {0.49999997F, 0.16666546F, 0.041667435F, 0.008366259F,
                                    0.0013870646F};

/* (log(1 + f) - f) / f^2 for f from -1/4 to 1/2. */
static const float log_terms[] = {-0.5000006F,  0.3333355F,  -0.24993494F, 0.19977106F,
                                  -0.16822092F, 0.14983027F, -0.12069934F, 0.054172292F};

/* erf(x) / x - 1 in x^2 up to 1, and the eighth root of 1 - erf(x) from 1 to 4. */
static const float erf_near_terms[] = {0.12837912F,   -0.37612325F, 0.11280175F,
                                       -0.026711227F, 0.004917484F, -0.00056312163F};
static const float erf_far_terms[] = {1.0008608F,   -0.14516908F,   -0.061241835F, -0.011537733F,
                                      0.013006392F, -0.0024903608F, 0.00015200413F};

/* Column i is erf(i / 4 + t) for |t| <= 1/8. The last is bent to end at exactly 1. */
static const float erf_pieces[][AVX512_LANES] = {
    {0.0F, 0.2763264F, 0.5204999F, 0.71115565F, 0.8427008F, 0.92290014F, 0.96610516F, 0.9866717F,
     0.9953223F, 0.9985373F, 0.999593F, 0.9998994F, 0.9999779F, 0.9999957F, 0.9999993F, 0.9999999F},
    {1.1283792F, 1.0600142F, 0.87878263F, 0.6429311F, 0.4151075F, 0.23652112F, 0.11893029F,
     0.052774996F, 0.020666987F, 0.0071423193F, 0.002178284F, 0.0005862773F, 0.00013925305F,
     2.9189026e-05F, 5.3994268e-06F, 1.2e-06F},
    {-1.4806249e-05F, -0.264999F, -0.43938842F, -0.4822046F, -0.4151012F, -0.29565984F,
     -0.17840609F, -0.09236492F, -0.041345276F, -0.016079346F, -0.0054308437F, -0.0016167895F,
     -0.00040603156F, -0.000100564794F, -3.308311e-05F, -1.6e-06F},
    {-0.37554073F, -0.30919763F, -0.14648038F, 0.026774058F, 0.13837105F, 0.16753395F, 0.13875219F,
     0.09015779F, 0.04822297F, 0.021724533F, 0.008350069F, 0.0027603F, 0.00078905374F,
     0.0001957885F, 4.2288306e-05F, 0.0F},
    {-0.0073869945F, 0.1260929F, 0.18212782F, 0.15066864F, 0.068853386F, -0.00528873F,
     -0.043616228F, -0.047406998F, -0.03371457F, -0.01854488F, -0.009616707F, -0.0029945597F,
     -0.0018058887F, 7.380742e-05F, 0.0008381262F, 0.0F},
    {0.14161132F, 0.08112974F, 0.008331134F, -0.052082527F, -0.06906006F, -0.047003176F,
     -0.0149371335F, 0.0065022814F, 0.013032404F, 0.010647668F, 0.006127336F, 0.0027714493F,
     0.001025632F, 0.0003178145F, 8.349112e-05F, 0.0F},
};

static bool has_avx512(const Module *module)
{
    const Target *target = &module->task->target;
    return target_has(target, "avx512dq") && target_has(target, "avx512vl");
}

/* An instruction that portable IR cannot ask for. `second` may be NULL, and `mode`, its immediate,
 * 0 for none. The intrinsic follows these with a source for masked lanes and a mask, and a
 * 512-bit one whose name starts with "mask." with a rounding mode. */
static LLVMValueRef avx512(Module *module, const char *instruction, LLVMValueRef first,
                           LLVMValueRef second, int mode)
{
    enum { CURRENT_ROUNDING = 4 };
    int lanes = value_lanes(first);
    LLVMValueRef arguments[6] = {first, second};
    int count = second ? 2 : 1;
    if (mode != 0)
        arguments[count++] = emit_integer(module, TYPE_I32, 1, mode);
    arguments[count++] = real_like(module, first, 0);
    arguments[count++] = emit_integer(module, lanes == AVX512_LANES ? TYPE_I16 : TYPE_I8, 1, -1);
    if (lanes == AVX512_LANES && strstr(instruction, "mask."))
        arguments[count++] = emit_integer(module, TYPE_I32, 1, CURRENT_ROUNDING);
    const char *name =
        arena_format(module->arena, "llvm.x86.avx512.%s.ps.%d", instruction, 32 * lanes);
    return module_intrinsic(module, name, NULL, 0, arguments, count);
}

/* The entry that the low four bits of each i32 lane choose. It needs all 16 lanes. */
static LLVMValueRef avx512_look_up(Module *module, const float table[AVX512_LANES],
                                   LLVMValueRef index)
{
    LLVMValueRef entries[AVX512_LANES];
    for (int i = 0; i < AVX512_LANES; i++)
        entries[i] = emit_real(module, TYPE_F32, 1, table[i]);
    LLVMValueRef arguments[] = {LLVMConstVector(entries, AVX512_LANES), index};
    return module_intrinsic(module, "llvm.x86.avx512.permvar.sf.512", NULL, 0, arguments, 2);
}

static LLVMValueRef multiply_add(Module *module, LLVMValueRef left, LLVMValueRef right,
                                 LLVMValueRef addend)
{
    return emit_multiply_add(module, TYPE_F32, left, right, addend);
}

static LLVMValueRef add_multiple(Module *module, LLVMValueRef addend, double factor,
                                 LLVMValueRef value)
{
    return multiply_add(module, value, real_like(module, value, factor), addend);
}

static LLVMValueRef magnitude_up_to(Module *module, LLVMValueRef value, double limit)
{
    return lanes_at_most(module, lanes_intrinsic(module, "llvm.fabs", value), limit);
}

static LLVMValueRef polynomial(Module *module, const float *terms, int count, LLVMValueRef value)
{
    LLVMValueRef sum = real_like(module, value, terms[count - 1]);
    for (int i = count - 2; i >= 0; i--)
        sum = multiply_add(module, sum, value, real_like(module, value, terms[i]));
    return sum;
}

/* x + x^2 P(x), which keeps its relative accuracy near zero. */
static LLVMValueRef correct_identity(Module *module, const float *terms, int count,
                                     LLVMValueRef value)
{
    LLVMValueRef correction = polynomial(module, terms, count, value);
    return multiply_add(module, correction, lanes_multiply(module, value, value), value);
}

/* The float whose exponent field is the low bits of `biased`. */
static LLVMValueRef power_of_two(Module *module, LLVMValueRef biased)
{
    return lanes_convert(module, LLVMBitCast,
                         lanes_apply_integer(module, LLVMShl, biased, FRACTION_BITS), TYPE_F32);
}

/* x = power * ln 2 + rest. */
typedef struct {
    LLVMValueRef power, rest;
    LLVMValueRef biased; /* an i32 with power + bias in its low bits */
} Reduced;

static Reduced reduce(Module *module, LLVMValueRef value, int bias)
{
    /* So few bits that its multiples are exact, even without a fused multiply-add. */
    const double ln2_head = 0x1.62e4p-1;
    LLVMValueRef sum =
        add_multiple(module, real_like(module, value, rounder + bias), M_LOG2E, value);
    LLVMValueRef power = lanes_apply_real(module, LLVMFSub, sum, rounder + bias);
    LLVMValueRef rest = add_multiple(module, value, -ln2_head, power);
    rest = add_multiple(module, rest, ln2_head - M_LN2, power);
    return (Reduced){.power = power, .rest = rest, .biased = lanes_bits(module, sum)};
}

static LLVMValueRef short_exp_series(Module *module, LLVMValueRef rest)
{
    return polynomial(module, exp_terms, COUNT(exp_terms), rest);
}

static LLVMValueRef long_exp_series(Module *module, LLVMValueRef rest)
{
    return lanes_apply_real(module, LLVMFAdd,
                            correct_identity(module, expm1_terms, COUNT(expm1_terms), rest), 1);
}

typedef LLVMValueRef Function(Module *module, LLVMValueRef value);

static LLVMValueRef exponential(Module *module, LLVMValueRef value, Function *series)
{
    if (has_avx512(module)) {
        enum {
            CLAMP_MAGNITUDE = 2
        }; /* the lesser of two, with the first sign; NaN gives the limit */
        /* Far out, `rest` means nothing; but while the series stays positive, `power` decides. */
        Reduced reduced = reduce(module, value, 0);
        LLVMValueRef rest = avx512(module, "mask.range", reduced.rest,
                                   real_like(module, value, 0.5), CLAMP_MAGNITUDE);
        return avx512(module, "mask.scalef", series(module, rest), reduced.power, 0);
    }
    /* Scaling by two halves of the power reaches subnormals, zero and infinity. */
    value = lanes_at_least(module, lanes_at_most(module, value, EXP_OVERFLOWS), EXP_UNDERFLOWS);
    Reduced reduced = reduce(module, value, 2 * EXPONENT_BIAS);
    LLVMValueRef half = lanes_apply_integer(module, LLVMLShr, reduced.biased, 1);
    LLVMValueRef other_half = lanes_apply(module, LLVMSub, reduced.biased, half);
    LLVMValueRef result = series(module, reduced.rest);
    result = lanes_multiply(module, result, power_of_two(module, half));
    return lanes_multiply(module, result, power_of_two(module, other_half));
}

static LLVMValueRef single_exp(Module *module, LLVMValueRef value)
{
    return exponential(module, value, short_exp_series);
}

/* `small` is e^-|x|, since e^-x overflows while the result is still a subnormal. */
static LLVMValueRef sigmoid_from(Module *module, LLVMValueRef value, LLVMValueRef small)
{
    LLVMValueRef share = lanes_select(module, lanes_test_real(module, LLVMRealOLT, value, 0), small,
                                      real_like(module, value, 1));
    return lanes_apply(module, LLVMFDiv, share, lanes_apply_real(module, LLVMFAdd, small, 1));
}

static LLVMValueRef single_sigmoid(Module *module, LLVMValueRef value)
{
    LLVMValueRef below = lanes_negate(module, lanes_intrinsic(module, "llvm.fabs", value));
    return sigmoid_from(module, value, exponential(module, below, long_exp_series));
}

/* g / (g + 2), where g = e^2|x| - 1 is found without cancellation. */
static LLVMValueRef single_tanh(Module *module, LLVMValueRef value)
{
    LLVMValueRef size = magnitude_up_to(module, value, TANH_IS_ONE);
    Reduced reduced = reduce(module, lanes_add(module, size, size), EXPONENT_BIAS);
    LLVMValueRef series = correct_identity(module, expm1_terms, COUNT(expm1_terms), reduced.rest);
    LLVMValueRef scale = power_of_two(module, reduced.biased);
    LLVMValueRef growth =
        multiply_add(module, series, scale, lanes_apply_real(module, LLVMFSub, scale, 1));
    LLVMValueRef ratio =
        lanes_apply(module, LLVMFDiv, growth, lanes_apply_real(module, LLVMFAdd, growth, 2));
    return lanes_intrinsic(module, "llvm.copysign", ratio, value);
}

static LLVMValueRef log_of_parts(Module *module, LLVMValueRef mantissa, LLVMValueRef power)
{
    LLVMValueRef excess = lanes_apply_real(module, LLVMFSub, mantissa, 1);
    return add_multiple(module, correct_identity(module, log_terms, COUNT(log_terms), excess),
                        M_LN2, power);
}

static LLVMValueRef portable_log(Module *module, LLVMValueRef value)
{
    enum { THREE_QUARTERS = 0x3F400000 };
    LLVMValueRef subnormal = lanes_test_real(module, LLVMRealOLT, value, 0x1p-126);
    LLVMValueRef normal =
        lanes_select(module, subnormal, lanes_apply_real(module, LLVMFMul, value, 0x1p23), value);
    LLVMValueRef offset =
        lanes_apply_integer(module, LLVMSub, lanes_bits(module, normal), THREE_QUARTERS);
    LLVMValueRef fraction = lanes_apply_integer(module, LLVMAnd, offset, (1 << FRACTION_BITS) - 1);
    LLVMValueRef mantissa =
        lanes_convert(module, LLVMBitCast,
                      lanes_apply_integer(module, LLVMAdd, fraction, THREE_QUARTERS), TYPE_F32);
    LLVMValueRef power = lanes_convert(
        module, LLVMSIToFP, lanes_apply_integer(module, LLVMAShr, offset, FRACTION_BITS), TYPE_F32);
    power = lanes_select(module, subnormal, lanes_apply_real(module, LLVMFSub, power, 23), power);
    LLVMValueRef result = log_of_parts(module, mantissa, power);
    result =
        lanes_select(module, lanes_test_real(module, LLVMRealOLT, value, INFINITY), result, value);
    result = lanes_select(module, lanes_test_real(module, LLVMRealOLT, value, 0),
                          real_like(module, value, NAN), result);
    return lanes_select(module, lanes_test_real(module, LLVMRealOEQ, value, 0),
                        real_like(module, value, -INFINITY), result);
}

static LLVMValueRef single_log(Module *module, LLVMValueRef value)
{
    if (!has_avx512(module))
        return portable_log(module, value);
    /* The mantissa is in [0.75, 1.5): 1 for zero and infinity, and NaN below zero. */
    enum { ROUND_ONE = 3, POSITIVE_OR_NAN = 3 << 2 };
    LLVMValueRef mantissa =
        avx512(module, "mask.getmant", value, NULL, ROUND_ONE | POSITIVE_OR_NAN);
    LLVMValueRef power = avx512(module, "mask.getexp", value, NULL, 0);
    power = lanes_subtract(module, power, avx512(module, "mask.getexp", mantissa, NULL, 0));
    return log_of_parts(module, mantissa, power);
}

static LLVMValueRef piecewise_erf(Module *module, LLVMValueRef value)
{
    LLVMValueRef size = magnitude_up_to(module, value, LAST_ERF_PIECE_END);
    LLVMValueRef sum = lanes_apply_real(module, LLVMFAdd, size, rounder / 4);
    LLVMValueRef centre = lanes_apply_real(module, LLVMFSub, sum, rounder / 4);
    LLVMValueRef offset = lanes_subtract(module, size, centre);
    LLVMValueRef piece = lanes_bits(module, sum);
    LLVMValueRef result = avx512_look_up(module, erf_pieces[COUNT(erf_pieces) - 1], piece);
    for (int i = COUNT(erf_pieces) - 2; i >= 0; i--)
        result = multiply_add(module, result, offset, avx512_look_up(module, erf_pieces[i], piece));
    return lanes_intrinsic(module, "llvm.copysign", result, value);
}

static LLVMValueRef single_erf(Module *module, LLVMValueRef value)
{
    if (has_avx512(module))
        return piecewise_erf(module, value);
    LLVMValueRef size = magnitude_up_to(module, value, ERF_IS_ONE);
    LLVMValueRef excess = polynomial(module, erf_near_terms, COUNT(erf_near_terms),
                                     lanes_multiply(module, size, size));
    LLVMValueRef near = multiply_add(module, excess, size, size);
    LLVMValueRef root = polynomial(module, erf_far_terms, COUNT(erf_far_terms), size);
    root = lanes_multiply(module, root, root);
    root = lanes_multiply(module, root, root);
    LLVMValueRef far =
        multiply_add(module, lanes_negate(module, root), root, real_like(module, root, 1));
    LLVMValueRef is_near = lanes_test_real(module, LLVMRealOLT, size, 1);
    return lanes_intrinsic(module, "llvm.copysign", lanes_select(module, is_near, near, far),
                           value);
}

static LLVMValueRef plain_rsqrt(Module *module, LLVMValueRef value)
{
    LLVMValueRef root = lanes_intrinsic(module, "llvm.sqrt", value);
    return lanes_apply(module, LLVMFDiv, real_like(module, value, 1), root);
}

/* One step of Newton's method, which would turn the right estimates of 0 and infinity into NaN. */
static LLVMValueRef single_rsqrt(Module *module, LLVMValueRef value)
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

static LLVMValueRef double_sigmoid(Module *module, LLVMValueRef value)
{
    LLVMValueRef below = lanes_negate(module, lanes_intrinsic(module, "llvm.fabs", value));
    return sigmoid_from(module, value, lanes_call_libm(module, "exp", TYPE_F64, below, NULL));
}

/* What has no entry is libm's function of the same name. */
static const struct {
    Function *f32, *f64;
} inline_functions[OP_COUNT] = {
    [OP_EXP] = {single_exp, NULL},
    [OP_LOG] = {single_log, NULL},
    [OP_TANH] = {single_tanh, NULL},
    [OP_ERF] = {single_erf, NULL},
    [OP_RSQRT] = {single_rsqrt, plain_rsqrt},
    [OP_SIGMOID] = {single_sigmoid, double_sigmoid},
};

/* An instruction that is asked for by name takes vectors of `fewest` to AVX512_LANES lanes. Other
 * values are repeated or halved to fit, so that every width gets the same bits. */
static LLVMValueRef at_register_width(Module *module, Function *function, int fewest,
                                      LLVMValueRef value)
{
    int lanes = value_lanes(value);
    if (lanes > AVX512_LANES) {
        LLVMValueRef halves[2];
        for (int i = 0; i < 2; i++)
            halves[i] =
                at_register_width(module, function, fewest,
                                  lanes_slice(module, value, NULL, i * lanes / 2, lanes / 2));
        return lanes_slice(module, halves[0], halves[1], 0, lanes);
    }
    if (lanes >= fewest)
        return function(module, value);
    LLVMTypeRef type = LLVMTypeOf(value);
    if (lanes == 1)
        value = LLVMBuildBitCast(module->builder, value, LLVMVectorType(type, 1), "");
    value = function(module, lanes_slice(module, value, NULL, 0, fewest));
    return LLVMBuildBitCast(module->builder, lanes_slice(module, value, NULL, 0, lanes), type, "");
}

LLVMValueRef emit_function(Module *module, Op op, Type type, LLVMValueRef value)
{
    Function *function = type == TYPE_F32 ? inline_functions[op].f32 : inline_functions[op].f64;
    if (!function)
        return lanes_call_libm(module, op_name(op), type, value, NULL);
    if (type != TYPE_F32 || !has_avx512(module))
        return function(module, value);
    return at_register_width(module, function, op == OP_ERF ? AVX512_LANES : AVX512_FEWEST_LANES,
                             value);
}
