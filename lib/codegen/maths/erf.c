/* erf: in pieces where a table fits a register, and otherwise one way below 1 and another above. */
#include "codegen/maths/maths.h"

/* erf(x) / x - 1 in x^2, up to 1. */
static const double near_f32[] = {0.12837912F,   -0.37612325F, 0.11280175F,
                                  -0.026711227F, 0.004917484F, -0.00056312163F};
static const double near_f64[] = {
    0.12837916709551256,     -0.3761263890318347,     0.11283791670943231,
    -0.026866170643029846,   0.005223977605762537,    -0.0008548325921463833,
    0.0001205529352344473,   -1.4924713677898898e-05, 1.6447169667608239e-06,
    -1.6206723405429187e-07, 1.3713130085039355e-08,  -7.784009506039162e-10};

/* From 1 on: the eighth root of 1 - erf(x), and e^(x^2) (1 - erf(x)) in (x - 3) / (x + 3). */
static const double far_f32[] = {1.0008608F,   -0.14516908F,   -0.061241835F, -0.011537733F,
                                 0.013006392F, -0.0024903608F, 0.00015200413F};
static const double far_f64[] = {
    0.17900115118135373,    -0.32623356004589626,  0.24560380166464033,    -0.15011593633710338,
    0.07166585019650522,    -0.024392327482553953, 0.0042703553034636335,  0.0007131790138322464,
    -0.0005810862449064342, 7.63998610078793e-05,  0.00010295496844588469, 1.5203971004351931e-05};

/* Column i is erf(i / 4 + t) for |t| <= 1/8. The last is bent to end at exactly 1. */
static const double pieces_f32[][TABLE_ENTRIES] = {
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

/* Column i is erf(i / 2 + t) for |t| <= 1/4. */
static const double pieces_f64[][TABLE_ENTRIES] = {
    {0, 0.5204998778130465, 0.8427007929497149, 0.9661051464753108, 0.9953222650189527,
     0.999593047982555, 0.9999779095030014, 0.9999992569016276, 0.9999999845827421,
     0.9999999998033839, 0.9999999999984626, 0.9999999999999927, 1},
    {1.1283791670955126, 0.8787825789354449, 0.41510749742059466, 0.11893028922362937,
     0.020666985354092057, 0.002178284230352708, 0.000139253051946748, 5.399426777385e-06,
     1.26982346719e-07, 1.811305896e-09, 1.5670867e-11, 8.2233e-14, 2.62e-16},
    {7.44e-15, -0.4393912894677228, -0.41510749742059466, -0.17839543383544404,
     -0.04133397070818412, -0.00544571057588177, -0.000417759155840244, -1.889799372085e-05,
     -5.07929386875e-07, -8.15087653e-09, -7.835433e-11, -4.5228e-13, -1.57e-15},
    {-0.3761263890329119, -0.1464637631559307, 0.13836916580687572, 0.13875200409423324,
     0.04822296582621282, 0.00835008954968668, 0.0007891006276979, 4.22955097562e-05,
     1.3121509161e-06, 2.384886096e-08, 2.559575e-10, 1.63096e-12, 6.2e-15},
    {7.21711e-11, 0.1830797039449943, 0.0691845829034312, -0.0445988584588706, -0.0344449755901487,
     -0.0086223750784806, -0.0010443978896006, -6.7717810833e-05, -2.4549920366e-06,
     -5.09429783e-08, -6.137756e-10, -4.3344e-12, -1.81e-14},
    {0.112837913979715, 0.0073231881618212, -0.0691845829053016, -0.0148662861527756,
     0.0130890907245995, 0.00611734821335, 0.0010165472792683, 8.21162822377e-05, 3.534341982e-06,
     8.4542703e-08, 1.150764e-09, 9.0463e-12, 4.15e-14},
    {6.4379305e-08, -0.050041785755229, 0.004612305526696, 0.019326172, 0.000459266340638,
     -0.00279849015691, -0.000738041175324, -7.7744246397e-05, -4.057791434e-06, -1.1322926e-07,
     -1.754266e-09, -1.543e-11, -7.8e-14},
    {-0.02686717490012, 0.00540520999913, 0.015154718302254, -0.0047430532149, -0.0033788881077,
     0.000542410078406, 0.00039057165087, 5.819275075e-05, 3.795966074e-06, 1.2545125e-07,
     2.2321e-09, 2.209e-11, 1.24e-13},
    {1.071651825e-05, 0.01004758896694, -0.0047770306932, -0.0023626776901, 0.0015910298581,
     0.0002606701656, -0.00013477706061, -3.425917502e-05, -2.9264393e-06, -1.1686926e-07,
     -2.4142e-09, -2.707e-11, -1.7e-13},
    {0.0051445281335, -0.002167399753, -0.0018851939471, 0.0017098200959, -5.01173343e-05,
     -0.0002502860547, 1.3907056e-05, 1.53307632e-05, 1.8631692e-06, 9.24764e-08, 2.2485e-09,
     2.88e-11, 2e-13},
    {0.000408907955, -0.0015695067243, 0.0012262859887, -9.2912024e-05, -0.0002628034757,
     7.8801597e-05, 1.5616223e-05, -4.6410306e-06, -9.70281e-07, -6.24516e-08, -1.8193e-09,
     -2.7e-11, 0},
    {-0.002287814128, 0.000497094563, 8.5641102e-05, -0.000254460018, 0.00010374443, 5.151016e-06,
     -1.0797197e-05, 4.44813e-07, 4.00896e-07, 3.5954e-08, 1.284e-09, 2.2e-11, 0},
    {0.00326090477, 0.00019645714, -0.0002000165, 7.764885e-05, 5.24917e-06, -1.408485e-05,
     3.03094e-06, 4.44006e-07, -1.2023e-07, -1.751e-08, -7.95e-10, -1.6e-11, 0},
    {-0.00422141426, -8.251036e-05, 1.745947e-05, 1.80834e-05, -1.60166e-05, 4.54127e-06,
     1.6173e-07, -3.0288e-07, 1.618e-08, 7.16e-09, 4.5e-10, 0, 0},
    {0.0025603515, -2.00532e-05, 2.32534e-05, -1.37003e-05, 3.7705e-06, 2.271e-07, -4.547e-07,
     9.01e-08, 6.4e-09, -2.2e-09, -2e-10, 0, 0},
};

/* From these magnitudes on, the result is 1. */
enum { ONE_IN_F32 = 4, ONE_IN_F64 = 6 };

/* Just below 15.5 / 4, which would round to a seventeenth piece. */
static const double LAST_F32_PIECE_END = 3.874;

static LLVMValueRef in_pieces(Module *module, LLVMValueRef size)
{
    size = lanes_at_most(module, size, BY_TYPE(size, LAST_F32_PIECE_END, ONE_IN_F64));
    double rounder = format_of(size)->rounder / BY_TYPE(size, 4, 2);
    LLVMValueRef sum = lanes_apply_real(module, LLVMFAdd, size, rounder);
    LLVMValueRef centre = lanes_apply_real(module, LLVMFSub, sum, rounder);
    LLVMValueRef offset = lanes_subtract(module, size, centre);
    LLVMValueRef terms[COUNT(pieces_f64)] = {0};
    int count = BY_TYPE(size, COUNT(pieces_f32), COUNT(pieces_f64));
    for (int i = count - 1; i >= 0; i--)
        terms[i] = avx512_look_up(module, BY_TYPE(size, pieces_f32, pieces_f64)[i], sum);
    return sum_of_powers(module, terms, count, offset);
}

/* 1 - left * right. */
static LLVMValueRef complement(Module *module, LLVMValueRef left, LLVMValueRef right)
{
    return multiply_add(module, lanes_negate(module, left), right, real_like(module, left, 1));
}

static LLVMValueRef far_in_f32(Module *module, LLVMValueRef size)
{
    LLVMValueRef root = POLYNOMIAL(module, far_f32, size);
    root = lanes_multiply(module, root, root);
    root = lanes_multiply(module, root, root);
    return complement(module, root, root);
}

static LLVMValueRef far_in_f64(Module *module, LLVMValueRef size)
{
    LLVMValueRef ratio = lanes_apply(module, LLVMFDiv, lanes_apply_real(module, LLVMFSub, size, 3),
                                     lanes_apply_real(module, LLVMFAdd, size, 3));
    LLVMValueRef decay =
        moderate_exp(module, lanes_negate(module, lanes_multiply(module, size, size)));
    return complement(module, decay, POLYNOMIAL(module, far_f64, ratio));
}

static LLVMValueRef near_or_far(Module *module, LLVMValueRef size)
{
    size = lanes_at_most(module, size, BY_TYPE(size, ONE_IN_F32, ONE_IN_F64));
    LLVMValueRef square = lanes_multiply(module, size, size);
    LLVMValueRef excess = POLYNOMIAL_BY_TYPE(module, near_f32, near_f64, square);
    LLVMValueRef near = multiply_add(module, excess, size, size);
    LLVMValueRef far = BY_TYPE(size, far_in_f32, far_in_f64)(module, size);
    return lanes_select(module, lanes_test_real(module, LLVMRealOLT, size, 1), near, far);
}

LLVMValueRef real_erf(Module *module, LLVMValueRef value)
{
    LLVMValueRef size = real_magnitude(module, value);
    size = has_avx512(module) ? in_pieces(module, size) : near_or_far(module, size);
    return lanes_intrinsic(module, "llvm.copysign", size, value);
}
