/* From the intervals of an output's elements to the values accepted, and how much they can tell. */
#include "base/integer.h"
#include "workload/reference/element.h"
#include "workload/reference/evaluator.h"

#include <stdlib.h>

/* The error allowed in any case, as a share of |expected| + the output's root mean square. */
static const double tolerances[TYPE_COUNT] = {
    [TYPE_F64] = 1e-11, [TYPE_F32] = 1e-4, [TYPE_F16] = 4e-3, [TYPE_BF16] = 2e-2};

/* An element that may be off by this share of the same tells next to nothing. */
static const double OPEN_SHARE = 0.125;

typedef struct {
    Type type;
    double typical;
    double floor; /* what the tolerance adds to |expected| */
    Arena *arena;
    LIST(Gap) gaps;
} Judge;

static Real as_real(Type type, const Interval *value)
{
    return type_info[type].is_float ? value->real
                                    : (Real){(double)value->whole.low, (double)value->whole.high};
}

/* Doubt must not loosen the tolerance, so a size is that of the end nearest to zero. */
static double least_size(Real real)
{
    return greater(greater(real.low, -real.high), 0);
}

static double root_mean_square(Type type, const Interval *values, int64_t count)
{
    long double squares = 0; /* the square of an f64 may not fit one */
    int64_t finite = 0;
    for (const Interval *value = values; value < values + count; value++) {
        Real real = as_real(type, value);
        if (!real_is_finite(real))
            continue;
        long double least = least_size(real);
        squares += least * least;
        finite++;
    }
    return finite ? (double)sqrtl(squares / (long double)finite) : 0;
}

static Interval with_tolerance(const Judge *judge, Interval value)
{
    Real real = value.real;
    if (!type_info[judge->type].is_float || !real_is_finite(real))
        return value;
    double share = tolerances[judge->type];
    double largest = precision_of(judge->type).largest;
    double middle = real_middle(real);
    double allowed = (share * fabs(middle)) + (share * judge->floor);
    return (Interval){.real = {greater(lesser(real.low, middle - allowed), -largest),
                               lesser(greater(real.high, middle + allowed), largest)}};
}

/* Whether it holds values that the tolerance alone would not join. */
static bool is_wide(const Judge *judge, const Interval *value)
{
    Real real = as_real(judge->type, value);
    if (!type_info[judge->type].is_float)
        return real.high - real.low > 1;
    return real.high - real.low > 4 * tolerances[judge->type] * (least_size(real) + judge->floor);
}

static int by_low_real(const void *left, const void *right)
{
    return COMPARE(((const Interval *)left)->real.low, ((const Interval *)right)->real.low);
}

static int by_low_whole(const void *left, const void *right)
{
    return COMPARE(((const Interval *)left)->whole.low, ((const Interval *)right)->whole.low);
}

/* Keeps of each side what lies within `both`, since a scenario may join sides that exclude one
 * another. Returns how many are left. */
static int narrow_sides(Type type, const Interval *both, Interval *sides, int count)
{
    int kept = 0;
    for (int i = 0; i < count; i++) {
        Interval side = sides[i];
        bool possible = true;
        if (!type_info[type].is_float) {
            side.whole = (Span){larger(side.whole.low, both->whole.low),
                                smaller(side.whole.high, both->whole.high)};
            possible = side.whole.low <= side.whole.high;
        } else if (!real_is_any(both->real)) {
            side.real = (Real){greater(both->real.low, side.real.low),
                               lesser(both->real.high, side.real.high)};
            possible = side.real.low <= side.real.high;
        }
        sides[kept] = side;
        kept += possible;
    }
    return kept;
}

/* The least interval that accepts every side, with the gaps between them added to the judge's. */
static Interval join_sides(Judge *judge, int64_t position, Interval *sides, int count)
{
    bool is_float = type_info[judge->type].is_float;
    Interval all = with_tolerance(judge, sides[0]);
    for (int i = 0; i < count; i++) {
        sides[i] = with_tolerance(judge, sides[i]);
        all = interval_either(judge->type, all, sides[i]);
    }
    if (is_float && (isnan(all.real.low) || real_is_any(all.real)))
        return all;
    qsort(sides, (size_t)count, sizeof *sides, is_float ? by_low_real : by_low_whole);
    for (int i = 1; i < count; i++) {
        const Interval *below = &sides[i - 1];
        Gap gap = {position, {.whole = {below->whole.high, sides[i].whole.low}}};
        if (is_float)
            gap.ends.real = (Real){below->real.high, sides[i].real.low};
        if (is_float ? gap.ends.real.low < gap.ends.real.high
                     : gap.ends.whole.low < gap.ends.whole.high)
            PUSH(judge->arena, judge->gaps, gap);
        sides[i] = interval_either(judge->type, *below, sides[i]);
    }
    return all;
}

static bool is_open(const Judge *judge, Real real)
{
    return real.low != real.high &&
           !(real.high - real.low <=
             OPEN_SHARE * (least_size(real) + judge->typical) + precision_of(judge->type).tiny);
}

static void store_bound(Type type, void *bounds, int64_t at, double real, int64_t whole)
{
    if (type_info[type].is_float)
        store_real(bound_type(type), bounds, at, real);
    else
        store_whole(type, bounds, at, whole);
}

bool accept_values(Evaluator *evaluator, int tensor, const Interval *values, Expected *expected)
{
    const StagePlan *stage = &evaluator->stages[tensor];
    Type type = evaluator->workload->tensors.items[tensor].type;
    Judge judge = {type, root_mean_square(type, values, expected->count),
                   .arena = &evaluator->arena};
    /* One mask would set the root mean square of hard data, and hide all else. */
    judge.floor = evaluator->data == DATA_PLAIN ? judge.typical : 0;
    Real common = ANY_REAL;
    for (int64_t i = 0; i < expected->count; i++) {
        Interval sides[MOST_SIDES];
        int64_t offset = expected->offsets ? expected->offsets[i] : i;
        int count = stage->forks && is_wide(&judge, &values[i])
                        ? evaluate_sides(evaluator, tensor, offset, sides)
                        : 0;
        count = narrow_sides(type, &values[i], sides, count);
        Interval accepted =
            count > 0 ? join_sides(&judge, i, sides, count) : with_tolerance(&judge, values[i]);
        store_bound(type, expected->low, i, accepted.real.low, accepted.whole.low);
        store_bound(type, expected->high, i, accepted.real.high, accepted.whole.high);
        expected->strength.open += is_open(&judge, as_real(type, &accepted));
        Real real = as_real(type, &values[i]);
        common = (Real){greater(real.low, common.low), lesser(real.high, common.high)};
    }
    expected->strength.flat = expected->count > 1 && common.low <= common.high;
    TensorSet undefined = evaluator->undefined & stage->sources;
    expected->strength.causes = undefined ? undefined : stage->sources;
    expected->gap_count = judge.gaps.count;
    expected->gaps = calloc((size_t)judge.gaps.count + 1, sizeof *expected->gaps);
    for (int i = 0; expected->gaps && i < judge.gaps.count; i++)
        expected->gaps[i] = judge.gaps.items[i];
    return expected->gaps != NULL;
}
