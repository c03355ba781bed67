/* atan2. The smaller magnitude over the larger has an angle of at most 45 degrees, which is then
 * added to or taken from the nearest axis's. */
#include "codegen/maths/maths.h"

/* atan(t) = t + t^3 P(t^2), for t from 0 to 1. */
static const double terms_f32[] = {-0.333331525,  0.199937671,  -0.14211005,   0.106657974,
                                   -0.0755176097, 0.0432064235, -0.0163645521, 0.00291984389};
static const double terms_f64[] = {
    -0.3333333333333307,   0.19999999999951784,   -0.14285714282590437,    0.11111111007409531,
    -0.09090907008910162,  0.07692279900810979,   -0.06666404512246438,    0.058805302932781814,
    -0.05253528773467483,  0.047223546405722884,  -0.042192589515075235,   0.03664345431032308,
    -0.029906188224556436, 0.021987591414804924,  -0.013903037358093185,   0.007198194172608189,
    -0.002885760326205964, 0.0008316101973124295, -0.00015222158948036116, 1.3231001059131475e-05};

static LLVMValueRef angle_of_ratio(Module *module, LLVMValueRef low, LLVMValueRef high)
{
    LLVMValueRef ratio = lanes_apply(module, LLVMFDiv, low, high);
    LLVMValueRef square = lanes_multiply(module, ratio, ratio);
    LLVMValueRef angle =
        multiply_add(module, lanes_multiply(module, ratio, square),
                     POLYNOMIAL_BY_TYPE(module, terms_f32, terms_f64, square), ratio);
    /* Two zeros or two infinities have no ratio. */
    LLVMValueRef equal = LLVMBuildFCmp(module->builder, LLVMRealOEQ, low, high, "");
    LLVMValueRef diagonal =
        real_where(module, high, LLVMRealOEQ, 0, 0, real_like(module, low, M_PI_4));
    return lanes_select(module, equal, diagonal, angle);
}

LLVMValueRef real_atan2(Module *module, LLVMValueRef y, LLVMValueRef x)
{
    LLVMValueRef rise = real_magnitude(module, y);
    LLVMValueRef run = real_magnitude(module, x);
    LLVMValueRef steep = LLVMBuildFCmp(module->builder, LLVMRealOGT, rise, run, "");
    LLVMValueRef left = lanes_test_integer(module, LLVMIntSLT, lanes_bits(module, x), 0);
    LLVMValueRef angle = angle_of_ratio(module, lanes_select(module, steep, run, rise),
                                        lanes_select(module, steep, rise, run));
    angle = lanes_select(module, lanes_apply(module, LLVMXor, steep, left),
                         lanes_negate(module, angle), angle);
    LLVMValueRef quarters =
        lanes_select(module, steep, real_like(module, x, 1),
                     lanes_select(module, left, real_like(module, x, 2), real_like(module, x, 0)));
    double head = BY_TYPE(x, (float)M_PI_2, M_PI_2);
    double tail = BY_TYPE(x, M_PI_2 - head, 0x1.1a62633145c07p-54);
    angle = add_multiple(module, add_multiple(module, angle, tail, quarters), head, quarters);
    return lanes_intrinsic(module, "llvm.copysign", angle, y);
}
