/* The language's operations on intervals. An interval holds every value that a faithful kernel may
 * have at that place, so it is a single point wherever the language leaves no freedom. */
#pragma once

#include "workload/span.h"

#include <math.h>

/* Both ends are NaN for a certain NaN. From -inf to inf means any value at all, NaN included. */
typedef struct {
    double low, high;
} Real;

/* Two floats with one `name` hold the same value, wherever in the interval that lies: they are one
 * element of a stage, or come from the same operations on such. That is how a value is known to
 * equal its row's maximum. 0 is no name, and a point needs none. An odd name is that of a product
 * which may be fused, and so need not equal itself. */
typedef struct {
    union {
        Real real;
        Span whole;
    };
    uint64_t name;
} Interval;

/* What rounding to a computing type can do. */
typedef struct {
    double epsilon; /* twice the relative error of one rounding */
    double tiny;    /* below this, a result may be flushed to zero */
    double largest;
} Precision;

Precision precision_of(Type type);

#define ANY_REAL ((Real){-INFINITY, INFINITY})
#define ANY_ANGLE ((Real){-3.1416, 3.1416})

static inline bool real_is_any(Real real)
{
    return real.low == -INFINITY && real.high == INFINITY;
}

static inline bool real_is_finite(Real real)
{
    return isfinite(real.low) && isfinite(real.high);
}

static inline double real_middle(Real real)
{
    return real.low == real.high ? real.low : (real.low / 2) + (real.high / 2);
}

/* Unlike fmin and fmax, these are single instructions. */
static inline double lesser(double left, double right)
{
    return left < right ? left : right;
}

static inline double greater(double left, double right)
{
    return left > right ? left : right;
}

static inline double real_magnitude(Real real)
{
    return greater(fabs(real.low), fabs(real.high));
}

/* The name of what an operation makes of the value named `name`. */
static inline uint64_t derive_name(uint64_t name, uint64_t operation)
{
    uint64_t mixed = (name ^ (name >> 29)) * 0xBF58476D1CE4E5B9U;
    return name ? ((mixed ^ (mixed >> 32)) + (operation * 0x9E3779B97F4A7C15U)) << 1 : 0;
}

static inline bool same_value(const Interval *left, const Interval *right)
{
    return left->name && left->name % 2 == 0 && left->name == right->name &&
           real_is_finite(left->real);
}

/* Arithmetic and functions; one that takes a single operand ignores `right`. Arithmetic rounds as
 * IEEE 754 says, but a `loose` product may also be fused with a sum, or taken in another order. */
Interval real_apply(Op op, Type type, bool loose, const Interval *left, const Interval *right);
Span whole_apply(Op op, Type type, Span left, Span right);

/* real_apply on `count` lanes. An operand's step is 1, or 0 if one value serves every lane. */
void real_apply_lanes(Op op, Type type, bool loose, const Interval *left, int left_step,
                      const Interval *right, int right_step, Interval *results, int count);

Certainty real_compare(Op op, Real left, Real right);

Interval interval_cast(Type from, Type to, Interval value);
/* Unless `signed_zero`, a float that is 0 may have either sign. */
Interval interval_bits(Type from, Type to, Interval value, bool signed_zero);
Interval interval_any(Type type);
Interval interval_of_certainty(Type type, Certainty certainty);
Certainty interval_is_true(Type type, Interval value);

/* The least interval that holds both. */
Interval interval_either(Type type, Interval left, Interval right);
