/* exp and the functions that are made from it. The series are Taylor's. */
#include "codegen/gpu/doubles.h"

/* From these magnitudes on, the f64 result is infinity, zero or one. */
enum { EXP_SATURATES = 750, TANH_IS_ONE = 20, ERF_IS_ONE = 6 };

static const double ln2_tail = 0x1.abc9e3b39803fp-56;

/* e^(x^2) (1 - erf x) in (x - 3) / (x + 3), interpolated at Chebyshev's points for x from 1 to 6.
 */
static const double erfcx_terms[] = {
    0.17900115118138996,    -0.3262335600430372,    0.24560380171233093,    -0.15011593650077582,
    0.07166583719797331,    -0.024392499318790735,  0.004269136333077869,   0.0007077464435611972,
    -0.0005970619531815352, 4.525520140579536e-05,  6.405657794051666e-05,  -1.2859347351455289e-05,
    -7.977696579644072e-06, 2.1124428949403864e-06, 1.2459620847174093e-06, -2.6915157592850126e-07,
    -2.035557564220086e-07};

/* A number as the sum of two, for twice the precision. */
typedef struct {
    Double head, tail;
} Pair;

static Pair exact_sum(Module *module, Double left, Double right)
{
    Double head = lanes_add(module, left, right);
    Double from_right = lanes_subtract(module, head, left);
    Double from_left = lanes_subtract(module, head, from_right);
    return (Pair){head, lanes_add(module, lanes_subtract(module, left, from_left),
                                  lanes_subtract(module, right, from_right))};
}

static Pair pair_sum(Module *module, Pair left, Pair right)
{
    Pair sum = exact_sum(module, left.head, right.head);
    return exact_sum(module, sum.head,
                     lanes_add(module, sum.tail, lanes_add(module, left.tail, right.tail)));
}

/* The head is a fused operation, so that no later sum can take the product in unrounded. */
static Pair pair_product(Module *module, Pair left, Pair right)
{
    Double head = real_fused(module, left.head, right.head, real_constant(module, 0));
    Double tail = real_fused(module, left.head, right.head, lanes_negate(module, head));
    tail = real_fused(module, left.head, right.tail, tail);
    return (Pair){head, real_fused(module, left.tail, right.head, tail)};
}

static Pair pair_of(Module *module, Double value)
{
    return (Pair){value, real_constant(module, 0)};
}

/* e^x = 2^power (1 + excess). */
typedef struct {
    LLVMValueRef power; /* an i64 */
    Double excess;
} Exponential;

static Exponential reduce_exponential(Module *module, Pair value)
{
    enum { TERMS = 12 };
    double terms[TERMS] = {0.5};
    for (int i = 1; i < TERMS; i++)
        terms[i] = terms[i - 1] / (i + 2);
    Double rounder = real_constant(module, REAL_ROUNDER);
    Double sum = real_fused(module, value.head, real_constant(module, M_LOG2E), rounder);
    Double power = lanes_subtract(module, sum, rounder);
    Double rest = real_fused(module, power, real_constant(module, -M_LN2), value.head);
    rest = lanes_add(module, rest,
                     real_fused(module, power, real_constant(module, -ln2_tail), value.tail));
    Double series = real_polynomial(module, terms, TERMS, rest);
    return (Exponential){
        lanes_apply(module, LLVMSub, lanes_bits(module, sum), lanes_bits(module, rounder)),
        real_fused(module, series, lanes_multiply(module, rest, rest), rest)};
}

static Double power_of_two(Module *module, LLVMValueRef power)
{
    LLVMValueRef biased = lanes_apply_integer(module, LLVMAdd, power, REAL_EXPONENT_BIAS);
    return lanes_convert(module, LLVMBitCast,
                         lanes_apply_integer(module, LLVMShl, biased, REAL_FRACTION_BITS),
                         TYPE_F64);
}

/* Scaling by two halves of the power reaches subnormals, zero and infinity. */
static Double exp_of_pair(Module *module, Pair value)
{
    Double head =
        lanes_at_least(module, lanes_at_most(module, value.head, EXP_SATURATES), -EXP_SATURATES);
    Double tail = real_where(module, lanes_intrinsic(module, "llvm.fabs", value.head), LLVMRealOLT,
                             EXP_SATURATES, value.tail, real_constant(module, 0));
    Exponential parts = reduce_exponential(module, (Pair){head, tail});
    LLVMValueRef half = lanes_apply_integer(module, LLVMAShr, parts.power, 1);
    Double scale = power_of_two(module, half);
    return lanes_multiply(module, real_fused(module, parts.excess, scale, scale),
                          power_of_two(module, lanes_apply(module, LLVMSub, parts.power, half)));
}

Double real_exp(Module *module, Double value)
{
    return exp_of_pair(module, pair_of(module, value));
}

/* g / (g + 2), where g = e^2|x| - 1 is found without cancellation. */
Double real_tanh(Module *module, Double value)
{
    Double size = lanes_at_most(module, lanes_intrinsic(module, "llvm.fabs", value), TANH_IS_ONE);
    Exponential parts = reduce_exponential(module, pair_of(module, lanes_add(module, size, size)));
    Double scale = power_of_two(module, parts.power);
    Double gain =
        real_fused(module, parts.excess, scale, lanes_apply_real(module, LLVMFSub, scale, 1));
    return lanes_intrinsic(
        module, "llvm.copysign",
        lanes_apply(module, LLVMFDiv, gain, lanes_apply_real(module, LLVMFAdd, gain, 2)), value);
}

Double real_erf(Module *module, Double value)
{
    enum { TERMS = 19 };
    double terms[TERMS] = {0.12837916709551257}; /* of erf(x) / x - 1, in x^2 */
    double factor = M_2_SQRTPI;
    for (int i = 1; i < TERMS; i++) {
        factor /= -i;
        terms[i] = factor / ((2 * i) + 1);
    }
    Double size = lanes_at_most(module, lanes_intrinsic(module, "llvm.fabs", value), ERF_IS_ONE);
    Double square = lanes_multiply(module, size, size);
    Double near = real_fused(module, real_polynomial(module, terms, TERMS, square), size, size);
    Double ratio = lanes_apply(module, LLVMFDiv, lanes_apply_real(module, LLVMFSub, size, 3),
                               lanes_apply_real(module, LLVMFAdd, size, 3));
    Double decay = real_exp(module, lanes_negate(module, square));
    Double far = real_fused(module, lanes_negate(module, decay),
                            real_polynomial(module, erfcx_terms, COUNT(erfcx_terms), ratio),
                            real_constant(module, 1));
    return lanes_intrinsic(module, "llvm.copysign",
                           real_where(module, size, LLVMRealOLT, 1, near, far), value);
}

/* Of a number from sqrt(1/2) to sqrt(2): 2 atanh((m - 1) / (m + 1)). */
static Pair log_of_mantissa(Module *module, Double mantissa)
{
    enum { TERMS = 12 };
    double terms[TERMS];
    for (int i = 0; i < TERMS; i++)
        terms[i] = 2.0 / ((2 * i) + 5);
    Double above = lanes_apply_real(module, LLVMFSub, mantissa, 1);
    Pair below = exact_sum(module, mantissa, real_constant(module, 1));
    Double quotient = lanes_apply(module, LLVMFDiv, above, below.head);
    Double rest = real_fused(module, lanes_negate(module, quotient), below.head, above);
    rest = real_fused(module, lanes_negate(module, quotient), below.tail, rest);
    Pair ratio = {quotient, lanes_apply(module, LLVMFDiv, rest, below.head)};
    Pair square = pair_product(module, ratio, ratio);
    Pair series = pair_of(module, real_polynomial(module, terms, TERMS, square.head));
    const Pair leading[] = {
        {real_constant(module, 2.0 / 3), real_constant(module, 0x1.5555555555555p-55)},
        pair_of(module, real_constant(module, 2))};
    for (int i = 0; i < COUNT(leading); i++)
        series = pair_sum(module, leading[i], pair_product(module, series, square));
    return pair_product(module, series, ratio);
}

/* `pow` multiplies this by up to a thousand, so it needs ten bits more than an f64 has. */
static Pair precise_log(Module *module, Double value)
{
    const int64_t root_of_half = 0x3FE6A09E667F3BCD;
    Double shift = real_where(module, value, LLVMRealOLT, 0x1p-1022, real_constant(module, 64),
                              real_constant(module, 0));
    Double normal = real_where(module, value, LLVMRealOLT, 0x1p-1022,
                               lanes_apply_real(module, LLVMFMul, value, 0x1p64), value);
    LLVMValueRef offset =
        lanes_apply_integer(module, LLVMSub, lanes_bits(module, normal), root_of_half);
    LLVMValueRef fraction =
        lanes_apply_integer(module, LLVMAnd, offset, (INT64_C(1) << REAL_FRACTION_BITS) - 1);
    Double mantissa =
        lanes_convert(module, LLVMBitCast,
                      lanes_apply_integer(module, LLVMAdd, fraction, root_of_half), TYPE_F64);
    Double power =
        lanes_convert(module, LLVMSIToFP,
                      lanes_apply_integer(module, LLVMAShr, offset, REAL_FRACTION_BITS), TYPE_F64);
    Pair ln2 = {real_constant(module, M_LN2), real_constant(module, ln2_tail)};
    Pair whole = pair_product(module, pair_of(module, lanes_subtract(module, power, shift)), ln2);
    Pair result = pair_sum(module, whole, log_of_mantissa(module, mantissa));
    result.head = real_where(module, value, LLVMRealOLT, INFINITY, result.head, value);
    result.head =
        real_where(module, value, LLVMRealOLT, 0, real_constant(module, NAN), result.head);
    result.head =
        real_where(module, value, LLVMRealOEQ, 0, real_constant(module, -INFINITY), result.head);
    return result;
}

Double real_log(Module *module, Double value)
{
    return precise_log(module, value).head;
}

static LLVMValueRef is_whole(Module *module, Double value)
{
    return LLVMBuildFCmp(module->builder, LLVMRealOEQ, lanes_intrinsic(module, "llvm.floor", value),
                         value, "");
}

Double real_pow(Module *module, Double base, Double exponent)
{
    Double one = real_constant(module, 1);
    Double size = lanes_intrinsic(module, "llvm.fabs", base);
    Double result = exp_of_pair(
        module, pair_product(module, precise_log(module, size), pair_of(module, exponent)));
    result = real_where(module, size, LLVMRealOEQ, 1, one, result);
    LLVMValueRef is_even = is_whole(module, lanes_apply_real(module, LLVMFMul, exponent, 0.5));
    Double of_whole = lanes_select(module, is_even, result,
                                   lanes_intrinsic(module, "llvm.copysign", result, base));
    Double of_negative =
        real_where(module, size, LLVMRealOEQ, INFINITY, result, real_constant(module, NAN));
    Double of_fraction = real_where(module, base, LLVMRealOLT, 0, of_negative, result);
    result = lanes_select(module, is_whole(module, exponent), of_whole, of_fraction);
    return real_where(module, exponent, LLVMRealOEQ, 0, one, result);
}
