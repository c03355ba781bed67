/* log, and pow, which needs a logarithm with ten bits more than its type has. */
#include "codegen/maths/maths.h"

/* (log(1 + f) - f) / f^2 for f from -1/4 to 1/2. */
static const double log_f32[] = {-0.5000006F,  0.3333355F,  -0.24993494F, 0.19977106F,
                                 -0.16822092F, 0.14983027F, -0.12069934F, 0.054172292F};

/* In s^2, for |s| <= 1/5: (2 atanh(s) - 2 s) / s^3, and (2 atanh(s) - 2 s - 2 s^3 / 3) / s^5. */
static const double atanh_f64[] = {0.6666666666667271, 0.3999999999616065,  0.28571429395422154,
                                   0.2222213849332563, 0.18186356337154197, 0.15250184189797622,
                                   0.15368219680711007};
static const double atanh_rest_f32[] = {0.4000039F, 0.2852566F, 0.23871721F};
static const double atanh_rest_f64[] = {
    0.39999999999999725, 0.28571428571577256, 0.22222222191266752, 0.18181821523852923,
    0.15384406772838255, 0.13341140799375187, 0.11592414428604961, 0.12571088387542953};

/* (log(1 + r) - r + r^2 / 2) / r^3 for |r| <= 1/23. */
static const double log_rest_f32[] = {0.33333313F, -0.24999982F, 0.20036373F, -0.1669919F};
static const double log_rest_f64[] = {
    0.33333333333333337,  -0.2499999999999074,  0.19999999999969403,
    -0.16666666709534428, 0.14285714364587374,  -0.12499934992433563,
    0.11111024096077195,  -0.10039526863107628, 0.09133675681590273};

/* -log(n / 16) as a sum of two, for each n that is nearest to 16 over some mantissa. */
enum { FEWEST_SIXTEENTHS = 11 };
static const double logs_of_sixteenths[][2] = {
    {0.3746934494414107, -3.9243112288632396e-18},   {0.2876820724517809, 2.607160616442564e-17},
    {0.2076393647782445, 1.2053243216686129e-17},    {0.13353139262452263, -3.664457663660085e-18},
    {0.06453852113757118, -6.470486661692933e-18},   {0.0, 0.0},
    {-0.06062462181643484, -2.6424025938726934e-18}, {-0.11778303565638346, 1.1971685747593677e-18},
    {-0.17185025692665923, 6.0224538210113705e-18},  {-0.22314355131420976, 9.091270597324799e-18},
    {-0.27193371548364176, -7.83319637697442e-19}};

/* x = mantissa * 2^power, with the mantissa in [0.75, 1.5). For zero and infinity the power is
 * infinite and the mantissa finite. For NaN and below zero, one of them is NaN. */
typedef struct {
    LLVMValueRef mantissa, power;
} Parts;

/* The signed number above the fraction in `bits`. AVX2 cannot convert an i64, so for f64 its twelve
 * bits go into those of the rounder. */
static LLVMValueRef exponent_field(Module *module, const RealFormat *format, LLVMValueRef bits)
{
    if (format->type == TYPE_F32)
        return lanes_convert(module, LLVMSIToFP,
                             lanes_apply_integer(module, LLVMAShr, bits, format->fraction_bits),
                             TYPE_F32);
    LLVMValueRef zero = emit_real(module, TYPE_F64, value_lanes(bits), format->rounder + 0x800);
    LLVMValueRef field = lanes_apply_integer(module, LLVMLShr, bits, format->fraction_bits);
    field = lanes_apply(module, LLVMXor, field, lanes_bits(module, zero));
    return lanes_subtract(module, lanes_convert(module, LLVMBitCast, field, TYPE_F64), zero);
}

static Parts split_by_bits(Module *module, LLVMValueRef value)
{
    const RealFormat *format = format_of(value);
    int64_t unit = INT64_C(1) << format->fraction_bits;
    int64_t three_quarters = (format->bias * unit) - (unit / 2);
    LLVMValueRef subnormal =
        lanes_test_real(module, LLVMRealOLT, value, ldexp(1, 1 - format->bias));
    LLVMValueRef normal = lanes_select(
        module, subnormal, lanes_apply_real(module, LLVMFMul, value, (double)unit), value);
    LLVMValueRef offset =
        lanes_apply_integer(module, LLVMSub, lanes_bits(module, normal), three_quarters);
    LLVMValueRef fraction = lanes_apply_integer(module, LLVMAnd, offset, unit - 1);
    LLVMValueRef mantissa = lanes_apply_integer(module, LLVMAdd, fraction, three_quarters);
    LLVMValueRef power = exponent_field(module, format, offset);
    power = lanes_select(module, subnormal,
                         lanes_apply_real(module, LLVMFSub, power, format->fraction_bits), power);
    power =
        lanes_select(module, lanes_test_real(module, LLVMRealOLT, value, INFINITY), power, value);
    power = real_where(module, value, LLVMRealOLT, 0, NAN, power);
    return (Parts){lanes_convert(module, LLVMBitCast, mantissa, format->type),
                   real_where(module, value, LLVMRealOEQ, 0, -INFINITY, power)};
}

static Parts split(Module *module, LLVMValueRef value)
{
    enum { ROUND_ONE = 3, POSITIVE_OR_NAN = 3 << 2 };
    if (!has_avx512(module))
        return split_by_bits(module, value);
    LLVMValueRef mantissa =
        avx512(module, "mask.getmant", value, NULL, ROUND_ONE | POSITIVE_OR_NAN);
    LLVMValueRef power = avx512(module, "mask.getexp", value, NULL, 0);
    return (Parts){mantissa,
                   lanes_subtract(module, power, avx512(module, "mask.getexp", mantissa, NULL, 0))};
}

static LLVMValueRef log1p_in_f32(Module *module, LLVMValueRef excess)
{
    LLVMValueRef correction = POLYNOMIAL(module, log_f32, excess);
    return multiply_add(module, correction, lanes_multiply(module, excess, excess), excess);
}

/* 2 atanh(s) for s = f / (2 + f). Its first term is written f - s f, where s matters less. */
static LLVMValueRef log1p_in_f64(Module *module, LLVMValueRef excess)
{
    LLVMValueRef ratio =
        lanes_apply(module, LLVMFDiv, excess, lanes_apply_real(module, LLVMFAdd, excess, 2));
    LLVMValueRef square = lanes_multiply(module, ratio, ratio);
    LLVMValueRef factor = multiply_add(module, POLYNOMIAL(module, atanh_f64, square), square,
                                       lanes_negate(module, excess));
    return multiply_add(module, ratio, factor, excess);
}

LLVMValueRef real_log(Module *module, LLVMValueRef value)
{
    Parts parts = split(module, value);
    LLVMValueRef excess = lanes_apply_real(module, LLVMFSub, parts.mantissa, 1);
    return add_multiple(module, BY_TYPE(value, log1p_in_f32, log1p_in_f64)(module, excess), M_LN2,
                        parts.power);
}

static RealPair exact_product(Module *module, LLVMValueRef left, LLVMValueRef right)
{
    LLVMValueRef head = lanes_multiply(module, left, right);
    return (RealPair){head, multiply_add(module, left, right, lanes_negate(module, head))};
}

/* sum + left * right, where the head changes by an amount that its type holds exactly. It does if
 * the product is at most half the head; or is itself exact, and the head is no smaller or is 0. */
static RealPair add_product(Module *module, RealPair sum, LLVMValueRef left, LLVMValueRef right)
{
    LLVMValueRef head = multiply_add(module, left, right, sum.head);
    LLVMValueRef lost = multiply_add(module, left, right, lanes_subtract(module, sum.head, head));
    return (RealPair){head, lanes_add(module, sum.tail, lost)};
}

/* log m is log(m c) - log c. With c a multiple of 1/16 near 1 / m, m c - 1 is exact. */
static RealPair log_by_table(Module *module, Parts parts)
{
    const RealFormat *format = format_of(parts.power);
    /* A multiple of this adds exactly to any multiple of ln 2's head. */
    double grain = ldexp(format->bias + 1, -format->fraction_bits - 1);
    double heads[TABLE_ENTRIES] = {0};
    double tails[TABLE_ENTRIES] = {0};
    for (int i = 0; i < COUNT(logs_of_sixteenths); i++) {
        int entry = (FEWEST_SIXTEENTHS + i) % TABLE_ENTRIES;
        heads[entry] = rint(logs_of_sixteenths[i][0] / grain) * grain;
        tails[entry] = (logs_of_sixteenths[i][0] - heads[entry]) + logs_of_sixteenths[i][1];
    }
    double rounder = format->rounder / TABLE_ENTRIES;
    LLVMValueRef one = real_like(module, parts.power, 1);
    LLVMValueRef chooser = lanes_apply_real(
        module, LLVMFAdd, avx512(module, "rcp14", parts.mantissa, NULL, 0), rounder);
    LLVMValueRef rest =
        multiply_add(module, parts.mantissa, lanes_apply_real(module, LLVMFSub, chooser, rounder),
                     lanes_negate(module, one));
    RealPair sum = {
        add_multiple(module, avx512_look_up(module, heads, chooser), format->ln2_head, parts.power),
        add_multiple(module, avx512_look_up(module, tails, chooser), format->ln2_tail,
                     parts.power)};
    LLVMValueRef square = lanes_multiply(module, rest, rest);
    sum = add_product(module, sum, rest, one);
    sum = add_product(module, sum, rest, lanes_apply_real(module, LLVMFMul, rest, -0.5));
    return add_product(module, sum, lanes_multiply(module, square, rest),
                       POLYNOMIAL_BY_TYPE(module, log_rest_f32, log_rest_f64, rest));
}

/* (m - 1) / (m + 1). */
static RealPair precise_ratio(Module *module, LLVMValueRef mantissa)
{
    LLVMValueRef excess = lanes_apply_real(module, LLVMFSub, mantissa, 1);
    LLVMValueRef inverse = lanes_apply(module, LLVMFDiv, real_like(module, mantissa, 1),
                                       lanes_apply_real(module, LLVMFAdd, mantissa, 1));
    LLVMValueRef head = lanes_multiply(module, excess, inverse);
    LLVMValueRef rest = multiply_add(module, head, real_like(module, head, -2), excess);
    rest = multiply_add(module, lanes_negate(module, head), excess, rest);
    return (RealPair){head, lanes_multiply(module, rest, inverse)};
}

/* log m is 2 atanh(s), whose terms in s and s^3 need both halves. */
static RealPair log_by_series(Module *module, Parts parts)
{
    const RealFormat *format = format_of(parts.power);
    RealPair ratio = precise_ratio(module, parts.mantissa);
    RealPair square = exact_product(module, ratio.head, ratio.head);
    RealPair cube = exact_product(module, square.head, ratio.head);
    cube.tail = multiply_add(module, square.tail, ratio.head, cube.tail);
    LLVMValueRef two_thirds = real_like(module, ratio.head, 2.0 / 3);
    double two_thirds_tail = BY_TYPE(ratio.head, -0x1p-24 / 3, 0x1p-53 / 3);
    LLVMValueRef higher = multiply_add(
        module, POLYNOMIAL_BY_TYPE(module, atanh_rest_f32, atanh_rest_f64, square.head),
        square.head, real_like(module, ratio.head, two_thirds_tail));

    static const double slope[] = {2, 2, 2}; /* of 2 atanh(s), in s^2 */
    LLVMValueRef tail = lanes_apply_real(module, LLVMFMul, parts.power, format->ln2_tail);
    tail = multiply_add(module, ratio.tail, POLYNOMIAL(module, slope, square.head), tail);
    RealPair sum = {lanes_apply_real(module, LLVMFMul, parts.power, format->ln2_head),
                    multiply_add(module, cube.tail, two_thirds, tail)};
    sum = add_product(module, sum, ratio.head, real_like(module, ratio.head, 2));
    sum = add_product(module, sum, cube.head, two_thirds);
    return add_product(module, sum, cube.head, higher);
}

static LLVMValueRef is_whole(Module *module, LLVMValueRef value)
{
    return LLVMBuildFCmp(module->builder, LLVMRealOEQ, lanes_intrinsic(module, "llvm.floor", value),
                         value, "");
}

/* C's special cases, given |x|^y. Those that a constant exponent cannot meet fold away. */
static LLVMValueRef settle_power(Module *module, LLVMValueRef base, LLVMValueRef exponent,
                                 LLVMValueRef result)
{
    LLVMValueRef size = real_magnitude(module, base);
    LLVMValueRef is_finite =
        lanes_test_real(module, LLVMRealOLT, real_magnitude(module, exponent), INFINITY);
    result = lanes_select(module, is_finite, result,
                          real_where(module, size, LLVMRealOEQ, 1, 1, result));
    LLVMValueRef is_even = is_whole(module, lanes_apply_real(module, LLVMFMul, exponent, 0.5));
    LLVMValueRef of_whole = lanes_select(module, is_even, result,
                                         lanes_intrinsic(module, "llvm.copysign", result, base));
    LLVMValueRef has_no_root =
        lanes_apply(module, LLVMAnd, lanes_test_real(module, LLVMRealOLT, base, 0),
                    lanes_test_real(module, LLVMRealOGT, base, -INFINITY));
    LLVMValueRef of_fraction =
        lanes_select(module, has_no_root, real_like(module, base, NAN), result);
    result = lanes_select(module, is_whole(module, exponent), of_whole, of_fraction);
    return real_where(module, exponent, LLVMRealOEQ, 0, 1, result);
}

LLVMValueRef real_pow(Module *module, LLVMValueRef base, LLVMValueRef exponent)
{
    Parts parts = split(module, real_magnitude(module, base));
    RealPair logarithm =
        has_avx512(module) ? log_by_table(module, parts) : log_by_series(module, parts);
    RealPair product = exact_product(module, logarithm.head, exponent);
    product.tail = multiply_add(module, logarithm.tail, exponent, product.tail);
    return settle_power(module, base, exponent, exp_of_pair(module, product));
}
