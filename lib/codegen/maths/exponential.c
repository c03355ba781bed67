/* exp, and the functions that are quotients of it. */
#include "codegen/maths/maths.h"

/* e^r, and (e^r - 1 - r) / r^2, for |r| <= ln 2 / 2. */
static const double exp_f32[] = {1,          0.9999997F,   0.49999148F,
                                 0.1666765F, 0.041898157F, 0.008289483F};
static const double expm1_f32[] = {0.49999997F, 0.16666546F, 0.041667435F, 0.008366259F,
                                   0.0013870646F};
static const double expm1_f64[] = {
    0.5000000000000006,     0.16666666666666605,    0.0416666666665736,     0.008333333333379083,
    0.0013888888932410887,  0.00019841269742678998, 2.4801504377663623e-05, 2.755738561400122e-06,
    2.7626364470208983e-07, 2.506094363643092e-08};

/* x = power * ln 2 + rest. */
typedef struct {
    LLVMValueRef power, rest;
    LLVMValueRef biased; /* an integer with power + bias in its low bits */
} Reduced;

static Reduced reduce(Module *module, RealPair value, int bias)
{
    const RealFormat *format = format_of(value.head);
    double rounder = format->rounder + bias;
    LLVMValueRef sum =
        add_multiple(module, real_like(module, value.head, rounder), M_LOG2E, value.head);
    LLVMValueRef power = lanes_apply_real(module, LLVMFSub, sum, rounder);
    LLVMValueRef rest = add_multiple(module, value.head, -format->ln2_head, power);
    rest = value.tail
               ? lanes_add(module, rest, add_multiple(module, value.tail, -format->ln2_tail, power))
               : add_multiple(module, rest, -format->ln2_tail, power);
    return (Reduced){.power = power, .rest = rest, .biased = lanes_bits(module, sum)};
}

/* The float whose exponent field is the low bits of `biased`. */
static LLVMValueRef power_of_two(Module *module, const RealFormat *format, LLVMValueRef biased)
{
    return lanes_convert(module, LLVMBitCast,
                         lanes_apply_integer(module, LLVMShl, biased, format->fraction_bits),
                         format->type);
}

/* e^r - 1, which keeps its relative accuracy near zero. */
static LLVMValueRef growth_series(Module *module, LLVMValueRef rest)
{
    LLVMValueRef correction = POLYNOMIAL_BY_TYPE(module, expm1_f32, expm1_f64, rest);
    return multiply_add(module, correction, lanes_multiply(module, rest, rest), rest);
}

static LLVMValueRef precise_series(Module *module, LLVMValueRef rest)
{
    return lanes_apply_real(module, LLVMFAdd, growth_series(module, rest), 1);
}

static LLVMValueRef quick_series(Module *module, LLVMValueRef rest)
{
    return BY_TYPE(rest, POLYNOMIAL(module, exp_f32, rest), precise_series(module, rest));
}

static LLVMValueRef exponential(Module *module, RealPair value, RealFunction *series)
{
    /* The lesser of two, with the first sign; NaN gives the limit. */
    enum { CLAMP_MAGNITUDE = 2 };
    if (has_avx512(module)) {
        /* Far out, `rest` means nothing; but while the series stays positive, `power` decides. */
        Reduced reduced = reduce(module, value, 0);
        LLVMValueRef rest = avx512(module, "mask.range", reduced.rest,
                                   real_like(module, value.head, 0.5), CLAMP_MAGNITUDE);
        return avx512(module, "mask.scalef", series(module, rest), reduced.power, 0);
    }
    const RealFormat *format = format_of(value.head);
    double saturates = BY_TYPE(value.head, 105, 750); /* to zero or infinity */
    if (value.tail)
        value.tail = real_where(module, real_magnitude(module, value.head), LLVMRealOGT, saturates,
                                0, value.tail);
    value.head = lanes_at_least(module, lanes_at_most(module, value.head, saturates), -saturates);
    /* Scaling by two halves of the power reaches subnormals, zero and infinity. */
    Reduced reduced = reduce(module, value, 2 * format->bias);
    LLVMValueRef half = lanes_apply_integer(module, LLVMLShr, reduced.biased, 1);
    LLVMValueRef other_half = lanes_apply(module, LLVMSub, reduced.biased, half);
    LLVMValueRef result = series(module, reduced.rest);
    result = lanes_multiply(module, result, power_of_two(module, format, half));
    return lanes_multiply(module, result, power_of_two(module, format, other_half));
}

LLVMValueRef real_exp(Module *module, LLVMValueRef value)
{
    return exponential(module, (RealPair){value, NULL}, quick_series);
}

LLVMValueRef exp_of_pair(Module *module, RealPair value)
{
    return exponential(module, value, precise_series);
}

/* e^x - `less`, with one rounding after the series. */
static LLVMValueRef exp_less(Module *module, LLVMValueRef value, double less)
{
    const RealFormat *format = format_of(value);
    Reduced reduced = reduce(module, (RealPair){value, NULL}, format->bias);
    LLVMValueRef series = growth_series(module, reduced.rest);
    LLVMValueRef scale = power_of_two(module, format, reduced.biased);
    return multiply_add(module, series, scale, lanes_apply_real(module, LLVMFSub, scale, less));
}

LLVMValueRef moderate_exp(Module *module, LLVMValueRef value)
{
    return exp_less(module, value, 0);
}

/* e^-x would overflow while the result is still a subnormal. */
LLVMValueRef sigmoid_from(Module *module, LLVMValueRef value, LLVMValueRef small)
{
    LLVMValueRef share = lanes_select(module, lanes_test_real(module, LLVMRealOLT, value, 0), small,
                                      real_like(module, value, 1));
    return lanes_apply(module, LLVMFDiv, share, lanes_apply_real(module, LLVMFAdd, small, 1));
}

LLVMValueRef real_sigmoid(Module *module, LLVMValueRef value)
{
    LLVMValueRef below = lanes_negate(module, real_magnitude(module, value));
    return sigmoid_from(module, value, exp_of_pair(module, (RealPair){below, NULL}));
}

/* g / (g + 2), where g = e^2|x| - 1 is found without cancellation. */
LLVMValueRef real_tanh(Module *module, LLVMValueRef value)
{
    double reaches_one = BY_TYPE(value, 10, 20);
    LLVMValueRef size = lanes_at_most(module, real_magnitude(module, value), reaches_one);
    LLVMValueRef growth = exp_less(module, lanes_add(module, size, size), 1);
    LLVMValueRef ratio =
        lanes_apply(module, LLVMFDiv, growth, lanes_apply_real(module, LLVMFAdd, growth, 2));
    return lanes_intrinsic(module, "llvm.copysign", ratio, value);
}
