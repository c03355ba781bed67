/* Integer operations on intervals. One is wider than a point only downstream of a float's tie. */
#include "workload/reference/whole.h"

#include "base/integer.h"
#include "workload/reference/interval.h"

__extension__ typedef __int128 Wide;

enum { FEW_VALUES = 8 };

static uint64_t width(Whole whole)
{
    return (uint64_t)whole.high - (uint64_t)whole.low;
}

static Whole wrapped(Type type, Wide low, Wide high)
{
    Whole all = interval_any(type).whole;
    Whole result = {type_wrap(type, (int64_t)low), type_wrap(type, (int64_t)high)};
    return high > low + width(all) || result.low > result.high ? all : result;
}

static Whole try_each(Op op, Type type, Whole left, Whole right)
{
    Whole result = {INT64_MAX, INT64_MIN};
    for (int64_t i = 0; i <= (int64_t)width(left); i++) {
        for (int64_t j = 0; j <= (int64_t)width(right); j++) {
            int64_t value = type_wrap(type, whole_exact(op, left.low + i, right.low + j));
            result = (Whole){smaller(result.low, value), larger(result.high, value)};
        }
    }
    return result;
}

static Whole multiply(Type type, Whole left, Whole right)
{
    Wide corners[] = {(Wide)left.low * right.low, (Wide)left.low * right.high,
                      (Wide)left.high * right.low, (Wide)left.high * right.high};
    Wide low = corners[0];
    Wide high = corners[0];
    for (int i = 1; i < COUNT(corners); i++) {
        low = corners[i] < low ? corners[i] : low;
        high = corners[i] > high ? corners[i] : high;
    }
    return wrapped(type, low, high);
}

static Whole apply_with_constant(Op op, Type type, Whole left, int64_t right)
{
    Whole ends = {whole_exact(op, left.low, right), whole_exact(op, left.high, right)};
    if (op == OP_SHR || (op == OP_DIV && right != -1))
        return (Whole){smaller(ends.low, ends.high), larger(ends.low, ends.high)};
    if (op == OP_SHL)
        return wrapped(type, left.low * ((Wide)1 << (right & 63)),
                       left.high * ((Wide)1 << (right & 63)));
    if (op == OP_MOD && right > 0)
        return width(left) < (uint64_t)right && ends.low <= ends.high ? ends
                                                                      : (Whole){0, right - 1};
    return op == OP_AND && right >= 0 ? (Whole){0, right} : interval_any(type).whole;
}

Whole whole_apply(Op op, Type type, Whole left, Whole right)
{
    if (op >= OP_NEG)
        right = (Whole){0, 0};
    if (width(left) < FEW_VALUES && width(right) < FEW_VALUES)
        return try_each(op, type, left, right);
    switch (op) {
    case OP_ADD:
        return wrapped(type, (Wide)left.low + right.low, (Wide)left.high + right.high);
    case OP_SUB:
        return wrapped(type, (Wide)left.low - right.high, (Wide)left.high - right.low);
    case OP_MUL:
        return multiply(type, left, right);
    case OP_MIN:
    case OP_MAX:
        return (Whole){whole_exact(op, left.low, right.low),
                       whole_exact(op, left.high, right.high)};
    case OP_NEG:
        return wrapped(type, -(Wide)left.high, -(Wide)left.low);
    case OP_ABS:
        if (left.low >= 0 || left.high <= 0)
            return left.low >= 0 ? left : whole_apply(OP_NEG, type, left, right);
        return wrapped(type, 0, -(Wide)left.low > left.high ? -(Wide)left.low : left.high);
    default:
        return width(right) == 0 ? apply_with_constant(op, type, left, right.low)
                                 : interval_any(type).whole;
    }
}

Certainty whole_compare(Op op, Whole left, Whole right)
{
    if (op == OP_NE)
        return SURELY - whole_compare(OP_EQ, left, right);
    if (op == OP_GT || op == OP_GE)
        return whole_compare(op == OP_GT ? OP_LT : OP_LE, right, left);
    if (left.low > right.high || (op == OP_LT && left.low == right.high))
        return NEVER;
    if (left.high < right.low)
        return op == OP_EQ ? NEVER : SURELY;
    if (op == OP_EQ)
        return width(left) == 0 && width(right) == 0 ? SURELY : PERHAPS;
    return op == OP_LE && left.high == right.low ? SURELY : PERHAPS;
}

static int64_t saturate(Type type, double value)
{
    if (isnan(value))
        return 0;
    if (value >= (double)type_info[type].highest)
        return type_info[type].highest;
    return value > (double)type_info[type].lowest ? (int64_t)value : type_info[type].lowest;
}

static double to_real(Type type, int64_t value)
{
    /* By way of double, a large value would be rounded twice. */
    return type == TYPE_F32 ? (float)value : round_to_type(type, (double)value);
}

/* Every cast but the wrapping one keeps order, so the ends of an interval map to its ends. */
Interval interval_cast(Type from, Type to, Interval value)
{
    Real real = value.real;
    Whole whole = value.whole;
    if (type_info[from].is_float && type_info[to].is_float)
        return (Interval){.real = {round_to_type(to, real.low), round_to_type(to, real.high)},
                          .name = derive_name(value.name, OP_COUNT + to)};
    if (type_info[from].is_float)
        return (Interval){.whole = {saturate(to, real.low), saturate(to, real.high)}};
    if (type_info[to].is_float)
        return (Interval){.real = {to_real(to, whole.low), to_real(to, whole.high)}};
    return (Interval){.whole = wrapped(to, whole.low, whole.high)};
}

Interval interval_any(Type type)
{
    if (type_info[type].is_float)
        return (Interval){.real = ANY_REAL};
    return (Interval){.whole = {type_info[type].lowest, type_info[type].highest}};
}

Interval interval_of_certainty(Type type, Certainty certainty)
{
    if (type_info[type].is_float)
        return (Interval){.real = {certainty == SURELY, certainty != NEVER}};
    return (Interval){.whole = {certainty == SURELY, certainty != NEVER}};
}

Certainty interval_is_true(Type type, Interval value)
{
    return type_info[type].is_float ? real_compare(OP_NE, value.real, (Real){0, 0})
                                    : whole_compare(OP_NE, value.whole, (Whole){0, 0});
}

Interval interval_either(Type type, Interval left, Interval right)
{
    if (!type_info[type].is_float)
        return (Interval){.whole = {smaller(left.whole.low, right.whole.low),
                                    larger(left.whole.high, right.whole.high)}};
    if (isnan(left.real.low) || isnan(right.real.low))
        return isnan(left.real.low) && isnan(right.real.low) ? left : interval_any(type);
    return (Interval){
        .real = {lesser(left.real.low, right.real.low), greater(left.real.high, right.real.high)}};
}
