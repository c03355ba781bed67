/* Seeded test data. */
#include "base/integer.h"
#include "base/random.h"
#include "workload/reference/element.h"
#include "workload/reference/reference.h"

/* `value` must be a float that the 16-bit type holds exactly. */
static uint16_t sixteen_bits(Type type, float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (type == TYPE_BF16)
        return (uint16_t)(bits >> 16);
    uint32_t sign = (bits >> 16) & 0x8000U;
    if (!isfinite(value))
        return (uint16_t)(sign | (isnan(value) ? 0x7E00U : 0x7C00U));
    if (fabsf(value) < 0x1p-14F)
        return (uint16_t)(sign | (uint32_t)(fabsf(value) * 0x1p24F));
    return (uint16_t)(sign | (((bits & 0x7FFFFFFFU) - (112U << 23)) >> 13));
}

void store_real(Type type, void *elements, int64_t at, double value)
{
    if (type == TYPE_F64)
        ((double *)elements)[at] = value;
    else if (type == TYPE_F32)
        ((float *)elements)[at] = (float)value;
    else
        ((uint16_t *)elements)[at] = sixteen_bits(type, (float)constant_narrow(type, value));
}

void store_whole(Type type, void *elements, int64_t at, int64_t value)
{
    switch (type_info[type].bytes) {
    case 8:
        ((int64_t *)elements)[at] = value;
        break;
    case 4:
        ((uint32_t *)elements)[at] = (uint32_t)value;
        break;
    case 2:
        ((uint16_t *)elements)[at] = (uint16_t)value;
        break;
    default:
        ((uint8_t *)elements)[at] = (uint8_t)value;
    }
}

/* Where no range is declared. The later ones suit a root or a logarithm, a function of values above
 * 1, a sum that must not saturate or integers that must meet, and a distant threshold. */
static const struct {
    Real reals, wholes;
} default_ranges[DRAW_COUNT] = {
    {{-1, 1}, {-128, 127}},
    {{0.125, 1}, {1, 127}},
    {{1, 16}, {0, 15}},
    {{-0.03, 0.03}, {-2, 2}},
    {{-4096, 4096}, {-0x1p40, 0x1p40}},
};

static Real range_of(const Tensor *tensor, int draw)
{
    const TypeInfo *info = &type_info[tensor->type];
    if (tensor->has_range)
        return (Real){tensor->low, tensor->high};
    if (info->is_float)
        return default_ranges[draw].reals;
    return draw == 0 && info->lowest == 0 ? (Real){0, (double)info->highest}
                                          : default_ranges[draw].wholes;
}

static inline double draw_real(Real range, Random *random)
{
    double share = random_unit(random);
    return range.low == range.high ? range.low : (range.low * (1 - share)) + (range.high * share);
}

/* Each call of `run` draws its data afresh, so the commonest type has a loop of its own. */
static void draw_reals(Type type, Real range, Random random, void *elements, int64_t count)
{
    for (int64_t i = 0; type == TYPE_F32 && i < count; i++)
        ((float *)elements)[i] = (float)draw_real(range, &random);
    for (int64_t i = 0; type != TYPE_F32 && i < count; i++)
        store_real(type, elements, i, draw_real(range, &random));
}

static void draw_wholes(Type type, Real ends, Random random, void *elements, int64_t count)
{
    Span range = {constant_saturate(type, ends.low), constant_saturate(type, ends.high)};
    uint64_t choices = (uint64_t)range.high - (uint64_t)range.low + 1; /* 0 stands for 2^64 */
    int64_t i = 0;
    for (; type_info[type].bytes == 1 && choices == 256 && i + 8 <= count; i += 8) {
        uint64_t bits = random_bits(&random);
        memcpy((char *)elements + i, &bits, sizeof bits);
    }
    for (; i < count; i++) {
        uint64_t bits = random_bits(&random);
        uint64_t value = (uint64_t)range.low + (choices ? bits % choices : bits);
        store_whole(type, elements, i, (int64_t)value);
    }
}

static void store_number(Type type, void *elements, int64_t at, double value)
{
    if (type_info[type].is_float)
        store_real(type, elements, at, value);
    else
        store_whole(type, elements, at, constant_saturate(type, value));
}

void draw_test_data(const Tensor *tensor, int draw, Reducer peak, void *elements, int64_t count)
{
    Random random = random_stream((uint64_t)draw, tensor->name);
    bool is_float = type_info[tensor->type].is_float;
    Real range = range_of(tensor, draw);
    double margin = peak ? (range.high / 32) - (range.low / 32) : 0;
    margin = is_float ? margin : floor(margin);
    Real inner = margin > 0 ? (Real){range.low + margin, range.high - margin} : range;
    (is_float ? draw_reals : draw_wholes)(tensor->type, inner, random, elements, count);
    if (peak && count > 1)
        store_number(tensor->type, elements, count - 1,
                     peak == REDUCE_MAX ? range.high : range.low);
}

typedef enum {
    ROW_TIES,        /* a few round values */
    ROW_SPARSE,      /* mostly zeros, of both signs */
    ROW_WIDE,        /* each element at a magnitude of its own */
    ROW_PART_MASKED, /* a mask from some element on */
    ROW_EQUAL,       /* one value */
    ROW_MASKED,
    ROW_SCALED, /* all at one magnitude */
    ROW_ZERO,
    ROW_KINDS, /* this and the kinds after it are plain */
} RowKind;

typedef struct {
    RowKind kind;
    double unit, first, mask, scale;
    int widest; /* magnitudes are this many powers of two either way */
} HardRow;

static double draw_scale(Random *random, int widest)
{
    return ldexp(1, (int)random_below(random, (2 * widest) + 1) - widest);
}

static double harden(const HardRow *row, Random *random, double plain, bool late)
{
    switch (row->kind) {
    case ROW_TIES:
        return rint(plain / row->unit) * row->unit;
    case ROW_SPARSE:
        return random_below(random, 4) ? copysign(0, plain) : plain;
    case ROW_WIDE:
        return plain * draw_scale(random, row->widest);
    case ROW_PART_MASKED:
        return late ? row->mask : plain;
    case ROW_EQUAL:
        return row->first;
    case ROW_MASKED:
        return row->mask;
    case ROW_SCALED:
        return plain * row->scale;
    default:
        return 0;
    }
}

/* A range that is declared, or was chosen to suit the workload, is kept to. */
static Real limits_of(const Tensor *tensor, int draw)
{
    double largest = tensor->type == TYPE_F16 ? 65504 : INFINITY;
    return tensor->has_range || draw > 0 ? range_of(tensor, draw) : (Real){-largest, largest};
}

static double within(Real limits, double value)
{
    return value < limits.low ? limits.low : lesser(limits.high, value);
}

void draw_hard_data(const Tensor *tensor, int draw, Reducer peak, void *elements, int64_t count,
                    int64_t row)
{
    draw_test_data(tensor, draw, REDUCE_NONE, elements, count);
    Type type = tensor->type;
    bool is_float = type_info[type].is_float;
    Random random = random_stream(DRAW_COUNT, tensor->name);
    Real range = range_of(tensor, draw);
    Real limits = limits_of(tensor, draw);
    /* A mask among weights would drown every output, so a constant gets its lowest plain value. */
    HardRow hard = {.unit = ldexp(1, ilogb(greater(range.high - range.low, 0x1p-100)) - 2),
                    .mask = tensor->role == ROLE_CONST ? range.low : -1e10,
                    .widest = tensor->role == ROLE_CONST ? 10 : 24};
    int64_t length = larger(count / larger(row, 1) >= ROW_KINDS ? row : count / ROW_KINDS / 2, 1);
    for (int64_t start = 0; start < count; start += length) {
        int64_t number = start / length;
        hard.kind =
            (RowKind)(number < ROW_KINDS ? number : random_below(&random, 2 * (int64_t)ROW_KINDS));
        hard.scale = draw_scale(&random, hard.widest);
        int64_t late = start + 1 + random_below(&random, length);
        for (int64_t i = start; hard.kind < ROW_KINDS && i < smaller(start + length, count); i++) {
            double plain =
                is_float ? load_real(type, elements, i) : (double)load_whole(type, elements, i);
            hard.first = i == start ? plain : hard.first;
            store_number(type, elements, i,
                         within(limits, harden(&hard, &random, plain, i >= late)));
        }
    }
    if (peak && count > 1)
        store_number(type, elements, count - 1,
                     within(limits, (peak == REDUCE_MAX ? 2 : -2) * fabs(hard.mask)));
}
