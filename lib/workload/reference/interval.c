/* Intervals of integers, and what is done to intervals of either kind. An integer's is wider than a
 * point only downstream of a float's near-tie. */
#include "workload/reference/element.h"

/* Operands with fewer values are tried one by one, which is exact and, for points, quick. */
enum { FEW_VALUES = 8 };

static uint64_t width(Span whole)
{
    return (uint64_t)whole.high - (uint64_t)whole.low;
}

/* Tighter bounds for division and bitwise operations would change what is expected, and with that
 * the choice of test data, so they need a new REFERENCE_VERSION. */
static Span apply_to_many(Op op, Type type, Span left, Span right)
{
    bool by_constant = right.low == right.high;
    bool bounded = op != OP_AND && op != OP_OR && op != OP_XOR;
    if (op == OP_AND && by_constant && right.low >= 0)
        return (Span){0, right.low};
    if (op == OP_DIV || op == OP_MOD)
        bounded = by_constant && (op == OP_DIV ? right.low != -1 : right.low > 0);
    else if (op == OP_SHL || op == OP_SHR)
        bounded = by_constant;
    return bounded ? span_apply(op, type, left, right) : span_of_type(type);
}

/* Were it inlined, GCC would pass every operand of whole_apply through memory, which stalls. */
static __attribute__((noinline)) Span try_each(Op op, Type type, Span left, Span right)
{
    Span result = {INT64_MAX, INT64_MIN};
    for (int64_t i = 0; i <= (int64_t)width(left); i++) {
        for (int64_t j = 0; j <= (int64_t)width(right); j++) {
            int64_t value = type_wrap(type, constant_integer(op, left.low + i, right.low + j));
            result = (Span){smaller(result.low, value), larger(result.high, value)};
        }
    }
    return result;
}

Span whole_apply(Op op, Type type, Span left, Span right)
{
    if (left.low == left.high && right.low == right.high) {
        int64_t value = type_wrap(type, constant_integer(op, left.low, right.low));
        return (Span){value, value};
    }
    bool few = width(left) < FEW_VALUES && width(right) < FEW_VALUES;
    return few ? try_each(op, type, left, right) : apply_to_many(op, type, left, right);
}

static double to_real(Type type, int64_t value)
{
    /* By way of double, a large value would be rounded twice. */
    return type == TYPE_F32 ? (float)value : constant_narrow(type, (double)value);
}

/* Every cast but the wrapping one keeps order, so the ends of an interval map to its ends. */
Interval interval_cast(Type from, Type to, Interval value)
{
    Real real = value.real;
    Span whole = value.whole;
    if (type_info[from].is_float && type_info[to].is_float)
        return (Interval){.real = {constant_narrow(to, real.low), constant_narrow(to, real.high)},
                          .name = derive_name(value.name, OP_COUNT + to)};
    if (type_info[from].is_float)
        return (Interval){
            .whole = {constant_saturate(to, real.low), constant_saturate(to, real.high)}};
    if (type_info[to].is_float)
        return (Interval){.real = {to_real(to, whole.low), to_real(to, whole.high)}};
    return (Interval){.whole = span_wrapped(to, whole.low, whole.high)};
}

/* Among floats of one sign, and the integers that have their bits, the order is kept or reversed.
 */
Interval interval_bits(Type from, Type to, Interval value, bool signed_zero)
{
    bool is_float = type_info[from].is_float;
    Real real = value.real;
    if (is_float ? !(real.low > 0 || real.high < 0 || (signed_zero && real.low == real.high))
                 : value.whole.low != value.whole.high)
        return interval_any(to);
    Interval ends[2];
    for (int end = 0; end < 2; end++) {
        union {
            double real;
            int64_t whole;
        } room;
        if (is_float)
            store_real(from, &room, 0, end ? real.high : real.low);
        else
            store_whole(from, &room, 0, value.whole.low);
        char bytes[sizeof room] __attribute__((aligned(sizeof room)));
        memcpy(bytes, &room, sizeof room);
        ends[end] = load_interval(to, bytes, 0);
    }
    return interval_either(to, ends[0], ends[1]);
}

Interval interval_any(Type type)
{
    if (type_info[type].is_float)
        return (Interval){.real = ANY_REAL};
    return (Interval){.whole = span_of_type(type)};
}

Interval interval_of_certainty(Type type, Certainty certainty)
{
    if (type_info[type].is_float)
        return (Interval){.real = {certainty == SURELY, certainty != NEVER}};
    return (Interval){.whole = {certainty == SURELY, certainty != NEVER}};
}

Certainty interval_is_true(Type type, Interval value)
{
    Span zero = {0, 0};
    return type_info[type].is_float ? real_compare(OP_NE, value.real, (Real){0, 0})
                                    : compare_orders(OP_NE, POSSIBLE_ORDERS(value.whole, zero));
}

Interval interval_either(Type type, Interval left, Interval right)
{
    if (!type_info[type].is_float)
        return (Interval){.whole = span_hull(left.whole, right.whole)};
    if (isnan(left.real.low) || isnan(right.real.low))
        return isnan(left.real.low) && isnan(right.real.low) ? left : interval_any(type);
    return (Interval){
        .real = {lesser(left.real.low, right.real.low), greater(left.real.high, right.real.high)}};
}
