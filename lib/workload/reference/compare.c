/* Comparing an output with its bounds. This runs several times for every candidate. */
#include "base/integer.h"
#include "workload/reference/element.h"
#include "workload/reference/reference.h"

/* A constant, so that the compiler vectorises the loop over it. */
enum { BLOCK = 256 };

typedef bool BlockTest(const Expected *expected, const void *elements, int64_t start);

#define BLOCK_TEST(name, Element)                                                                  \
    static bool name(const Expected *expected, const void *elements, int64_t start)                \
    {                                                                                              \
        const Element *got = (const Element *)elements + start;                                    \
        const Element *low = (const Element *)expected->low + start;                               \
        const Element *high = (const Element *)expected->high + start;                             \
        int inside = 0;                                                                            \
        for (int i = 0; i < BLOCK; i++)                                                            \
            inside += (got[i] >= low[i]) & (got[i] <= high[i]);                                    \
        return inside == BLOCK;                                                                    \
    }

BLOCK_TEST(inside_f64, double)
BLOCK_TEST(inside_f32, float)
BLOCK_TEST(inside_i64, int64_t)
BLOCK_TEST(inside_i32, int32_t)
BLOCK_TEST(inside_i16, int16_t)
BLOCK_TEST(inside_i8, int8_t)
BLOCK_TEST(inside_u32, uint32_t)
BLOCK_TEST(inside_u16, uint16_t)
BLOCK_TEST(inside_u8, uint8_t)

static BlockTest *const block_tests[TYPE_COUNT] = {
    [TYPE_F64] = inside_f64, [TYPE_F32] = inside_f32, [TYPE_I64] = inside_i64,
    [TYPE_I32] = inside_i32, [TYPE_I16] = inside_i16, [TYPE_I8] = inside_i8,
    [TYPE_U32] = inside_u32, [TYPE_U16] = inside_u16, [TYPE_U8] = inside_u8,
};

static bool is_accepted(const Expected *expected, Type type, const void *elements, int64_t i)
{
    int64_t at = expected->offsets ? expected->offsets[i] : i;
    if (!type_info[type].is_float) {
        int64_t got = load_whole(type, elements, at);
        return got >= load_whole(type, expected->low, i) &&
               got <= load_whole(type, expected->high, i);
    }
    double got = load_real(type, elements, at);
    Real bounds = {load_real(bound_type(type), expected->low, i),
                   load_real(bound_type(type), expected->high, i)};
    if (isnan(got))
        return isnan(bounds.low) || real_is_any(bounds);
    return got >= bounds.low && got <= bounds.high;
}

int64_t expected_first_miss(const Expected *expected, Type type, const void *elements)
{
    BlockTest *all_inside = expected->offsets ? NULL : block_tests[type];
    for (int64_t start = 0; start < expected->count; start += BLOCK) {
        int64_t end = smaller(start + BLOCK, expected->count);
        if (all_inside && end - start == BLOCK && all_inside(expected, elements, start))
            continue;
        for (int64_t i = start; i < end; i++) {
            if (!is_accepted(expected, type, elements, i))
                return i;
        }
    }
    return -1;
}

const Gap *expected_first_gap(const Expected *expected, Type type, const void *elements)
{
    for (int64_t i = 0; i < expected->gap_count; i++) {
        const Gap *gap = &expected->gaps[i];
        Interval got = load_interval(
            type, elements, expected->offsets ? expected->offsets[gap->position] : gap->position);
        if (type_info[type].is_float
                ? got.real.low > gap->ends.real.low && got.real.low < gap->ends.real.high
                : got.whole.low > gap->ends.whole.low && got.whole.low < gap->ends.whole.high)
            return gap;
    }
    return NULL;
}
