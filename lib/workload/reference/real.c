/* Floating-point operations on intervals: arithmetic rounds both ends, and a function is widened
 * by its error. */
#include "workload/reference/interval.h"

#include <float.h>
#include <string.h>

/* The language allows 4 ulp. The rest is for the C library's own error. */
#define FUNCTION_ULPS 6

Precision precision_of(Type type)
{
    /* In f64 the evaluator rounds as much as the kernel does. */
    return type == TYPE_F64 ? (Precision){2 * DBL_EPSILON, DBL_MIN, DBL_MAX}
                            : (Precision){FLT_EPSILON, FLT_MIN, FLT_MAX};
}

static Real point(double value)
{
    return (Real){value, value};
}

static bool is_point(Real real)
{
    return real.low == real.high;
}

static bool is_zero(Real real)
{
    return real.low == 0 && real.high == 0;
}

static bool holds_zero(Real real)
{
    return real.low <= 0 && real.high >= 0;
}

static bool is_infinity(Real real)
{
    return is_point(real) && isinf(real.low);
}

static bool fits_float(double value)
{
    return (float)value == value;
}

static Real negated(Real real)
{
    return (Real){-real.high, -real.low};
}

/* Rounding never changes a sign. An overflow is not certain to give an infinity, since a fused or
 * reordered operation may avoid it. */
static Real widen(Real real, Precision precision, double ulps)
{
    double share = ulps * precision.epsilon;
    /* The usual case, far from both limits, needs no branch on a sign. */
    if (lesser(fabs(real.low), fabs(real.high)) > precision.tiny / precision.epsilon &&
        real_magnitude(real) < precision.largest / 2)
        return (Real){real.low - (fabs(real.low) * share), real.high + (fabs(real.high) * share)};
    double low = lesser(real.low, precision.largest);
    double high = greater(real.high, -precision.largest);
    low -= (lesser(fabs(low), precision.largest) * share) + precision.tiny;
    high += (lesser(fabs(high), precision.largest) * share) + precision.tiny;
    low = real.low >= 0 ? greater(low, 0) : low;
    high = real.high <= 0 && real.low < 0 ? lesser(high, 0) : high;
    return (Real){low < -precision.largest ? -INFINITY : low,
                  high > precision.largest ? INFINITY : high};
}

static Real hull_of(double first, double second, double third, double fourth)
{
    if (isnan(first) || isnan(second) || isnan(third) || isnan(fourth))
        return ANY_REAL;
    return (Real){lesser(lesser(first, second), lesser(third, fourth)),
                  greater(greater(first, second), greater(third, fourth))};
}

/* Rounding keeps order. By way of f64 it is the same as rounding once, for + - * and /. */
static Real rounded(Type type, Real real)
{
    return type == TYPE_F64 ? real : (Real){(float)real.low, (float)real.high};
}

static Real add(Type type, Real left, Real right)
{
    Real sum = {left.low + right.low, left.high + right.high};
    if (isnan(sum.low) || isnan(sum.high))
        return is_point(left) && is_point(right) ? point(NAN) : ANY_REAL;
    return rounded(type, sum);
}

static Real multiply(Type type, bool loose, Real left, Real right)
{
    bool finite = real_is_finite(left) && real_is_finite(right);
    if (!finite && (holds_zero(left) || holds_zero(right)))
        return ANY_REAL; /* NaN, unless the product with a zero is dropped */
    Real product = hull_of(left.low * right.low, left.low * right.high, left.high * right.low,
                           left.high * right.high);
    if (!loose || is_zero(left) || is_zero(right) || is_infinity(left) || is_infinity(right))
        return rounded(type, product);
    Precision precision = precision_of(type);
    if (is_point(left) && is_point(right) && fits_float(left.low) && fits_float(right.low) &&
        (type == TYPE_F64 || fits_float(product.low)) && fabs(product.low) >= precision.tiny)
        return product;
    return widen(product, precision, 1);
}

static Real divide(Type type, Real left, Real right)
{
    if (is_zero(right))
        return is_point(left) || !holds_zero(left) ? point(left.low / right.low) : ANY_REAL;
    if (holds_zero(right))
        return ANY_REAL;
    if (is_infinity(left) && is_infinity(right))
        return point(NAN);
    return rounded(type, hull_of(left.low / right.low, left.low / right.high, left.high / right.low,
                                 left.high / right.high));
}

/* A function that certainly overflows gives an infinity. */
static Real approximate(Type type, Real exact)
{
    Precision precision = precision_of(type);
    double beyond = precision.largest * (1 + (FUNCTION_ULPS * precision.epsilon));
    if (exact.low >= beyond || exact.high <= -beyond)
        return point(copysign(INFINITY, exact.low));
    return widen(exact, precision, FUNCTION_ULPS);
}

static Real power(Type type, Real base, Real exponent)
{
    if (is_zero(exponent) || (is_point(base) && base.low == 1))
        return approximate(type, point(1));
    if (isnan(base.low) || isnan(exponent.low)) {
        bool perhaps_one = holds_zero(exponent) || (base.low <= 1 && base.high >= 1);
        return perhaps_one ? ANY_REAL : point(NAN);
    }
    if (real_is_any(base) || real_is_any(exponent))
        return ANY_REAL;
    if (is_point(base) && is_point(exponent)) {
        double exact = pow(base.low, exponent.low);
        return isnan(exact) ? point(NAN) : approximate(type, point(exact));
    }
    bool whole_exponent = is_point(exponent) && exponent.low == floor(exponent.low);
    if (base.low < 0 && !whole_exponent) {
        bool no_whole = floor(exponent.high) < exponent.low;
        return no_whole && base.high < 0 && isfinite(base.low) ? point(NAN) : ANY_REAL;
    }
    if (holds_zero(base) && exponent.low <= 0)
        return ANY_REAL;
    Real result = hull_of(pow(base.low, exponent.low), pow(base.low, exponent.high),
                          pow(base.high, exponent.low), pow(base.high, exponent.high));
    if (holds_zero(base))
        result.low = lesser(result.low, 0);
    return approximate(type, result);
}

static Real apply_monotonic(Op op, Type type, Real operand)
{
    double first = constant_real(op, operand.low, 0);
    double last = is_point(operand) ? first : constant_real(op, operand.high, 0);
    if (isnan(first) || isnan(last))
        return isnan(first) && isnan(last) ? point(NAN) : ANY_REAL;
    Real exact = {lesser(first, last), greater(first, last)};
    bool is_exact = op == OP_FLOOR || op == OP_ROUND || (is_infinity(operand) && first == 0);
    return is_exact ? exact : approximate(type, exact);
}

/* Neither sine nor cosine is steeper than 1. */
static Real apply_wave(Op op, Type type, Real operand)
{
    if (!real_is_finite(operand))
        return is_point(operand) ? point(NAN) : ANY_REAL;
    double middle = real_middle(operand);
    double value = op == OP_SIN ? sin(middle) : cos(middle);
    double reach = greater(operand.high - middle, middle - operand.low) +
                   (precision_of(type).epsilon * lesser(fabs(middle), 1));
    return approximate(type, (Real){greater(value - reach, -1), lesser(value + reach, 1)});
}

/* Away from its cut, the extremes of an angle lie at the corners of a box. */
static Real angle(Type type, Real y, Real x)
{
    if (holds_zero(y) && x.low <= 0 && !(is_point(y) && (is_point(x) || x.high < 0)))
        return ANY_ANGLE;
    return approximate(type, hull_of(atan2(y.low, x.low), atan2(y.low, x.high),
                                     atan2(y.high, x.low), atan2(y.high, x.high)));
}

static Real apply_extreme(Op op, Real left, Real right)
{
    if (isnan(left.low) && isnan(right.low))
        return left;
    if (isnan(left.low) || isnan(right.low) || real_is_any(left) || real_is_any(right))
        return ANY_REAL; /* either operand, and one may be NaN */
    if (op == OP_MIN)
        return (Real){lesser(left.low, right.low), lesser(left.high, right.high)};
    return (Real){greater(left.low, right.low), greater(left.high, right.high)};
}

static Real apply_to_ends(Op op, Type type, bool loose, Real left, Real right)
{
    if (op == OP_MIN || op == OP_MAX)
        return apply_extreme(op, left, right);
    if (op == OP_POW)
        return power(type, left, right);
    if (isnan(left.low) || isnan(right.low))
        return op == OP_MUL && (is_zero(left) || is_zero(right)) ? ANY_REAL : point(NAN);
    if (real_is_any(left) || real_is_any(right))
        return ANY_REAL;
    switch (op) {
    case OP_ADD:
        return add(type, left, right);
    case OP_SUB:
        return add(type, left, negated(right));
    case OP_MUL:
        return multiply(type, loose, left, right);
    case OP_DIV:
        return divide(type, left, right);
    case OP_ATAN2:
        return angle(type, left, right);
    case OP_NEG:
        return negated(left);
    case OP_ABS:
        return (Real){holds_zero(left) ? 0 : lesser(fabs(left.low), fabs(left.high)),
                      real_magnitude(left)};
    case OP_SIN:
    case OP_COS:
        return apply_wave(op, type, left);
    default:
        return apply_monotonic(op, type, left);
    }
}

static uint64_t name_of(const Interval *value)
{
    if (!is_point(value->real))
        return value->name;
    uint64_t bits;
    memcpy(&bits, &value->real.low, sizeof bits);
    return ~bits;
}

Interval real_apply(Op op, Type type, bool loose, const Interval *left, const Interval *right)
{
    right = op >= OP_NEG ? left : right;
    bool same = same_value(left, right);
    if (same && (op == OP_SUB || (op == OP_DIV && !holds_zero(left->real))))
        return (Interval){.real = point(op == OP_DIV)};
    Interval result = {.real = apply_to_ends(op, type, loose, left->real, right->real)};
    if (is_point(result.real) || !real_is_finite(result.real))
        return result;
    if ((op == OP_MIN || op == OP_MAX) && (same || left->real.low >= right->real.high))
        return op == OP_MAX ? *left : *right;
    if ((op == OP_MIN || op == OP_MAX) && right->real.low >= left->real.high)
        return op == OP_MAX ? *right : *left;
    uint64_t second = derive_name(name_of(right), op);
    result.name = second ? derive_name(name_of(left), second) : 0;
    result.name += result.name && loose && op == OP_MUL;
    return result;
}

/* Everything is inlined, which lets the ends of an interval stay in registers. */
__attribute__((flatten)) void real_apply_lanes(Op op, Type type, bool loose, const Interval *left,
                                               int left_step, const Interval *right, int right_step,
                                               Interval *results, int count)
{
    for (int lane = 0; lane < count; lane++, left += left_step, right += right_step)
        results[lane] = real_apply(op, type, loose, left, right);
}

Certainty real_compare(Op op, Real left, Real right)
{
    if (isnan(left.low) || isnan(right.low))
        return compare_orders(op, ORDER_UNORDERED);
    if (real_is_any(left) || real_is_any(right))
        return PERHAPS;
    return compare_orders(op, POSSIBLE_ORDERS(left, right));
}
