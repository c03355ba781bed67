/* Seeded test data. */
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
        ((uint16_t *)elements)[at] = sixteen_bits(type, (float)round_to_type(type, value));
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

static void draw_reals(const Tensor *tensor, Random random, void *elements, int64_t count)
{
    double low = tensor->has_range ? tensor->low : -1;
    double high = tensor->has_range ? tensor->high : 1;
    for (int64_t i = 0; i < count; i++) {
        double share = random_unit(&random);
        double value = low == high ? low : (low * (1 - share)) + (high * share);
        store_real(tensor->type, elements, i, value);
    }
}

static void draw_wholes(const Tensor *tensor, Random random, void *elements, int64_t count)
{
    const TypeInfo *info = &type_info[tensor->type];
    Whole range = info->lowest < 0 ? (Whole){-128, 127} : (Whole){0, info->highest};
    if (tensor->has_range) {
        Interval ends = {.real = {ceil(tensor->low), floor(tensor->high)}};
        range = interval_cast(TYPE_F64, tensor->type, ends).whole;
    }
    uint64_t choices = (uint64_t)range.high - (uint64_t)range.low + 1; /* 0 stands for 2^64 */
    int64_t i = 0;
    for (; info->bytes == 1 && choices == 256 && i + 8 <= count; i += 8) {
        uint64_t bits = random_bits(&random);
        memcpy((char *)elements + i, &bits, sizeof bits);
    }
    for (; i < count; i++) {
        uint64_t bits = random_bits(&random);
        uint64_t value = (uint64_t)range.low + (choices ? bits % choices : bits);
        store_whole(tensor->type, elements, i, (int64_t)value);
    }
}

void draw_test_data(const Tensor *tensor, void *elements, int64_t count)
{
    Random random = random_stream(0, tensor->name);
    if (type_info[tensor->type].is_float)
        draw_reals(tensor, random, elements, count);
    else
        draw_wholes(tensor, random, elements, count);
}
