/* Single elements of tensors, as they lie in memory. */
#pragma once

#include "workload/reference/interval.h"

#include <string.h>

static inline float float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float float_of_half(uint16_t bits)
{
    uint32_t rest = bits & 0x7FFFU;
    float size = rest < 0x400U    ? (float)rest * 0x1p-24F
                 : rest < 0x7C00U ? float_of_bits((rest << 13) + (112U << 23))
                                  : float_of_bits((rest << 13) | 0x7F800000U);
    return bits & 0x8000U ? -size : size;
}

static inline double load_real(Type type, const void *elements, int64_t at)
{
    switch (type) {
    case TYPE_F64:
        return ((const double *)elements)[at];
    case TYPE_F32:
        return ((const float *)elements)[at];
    case TYPE_F16:
        return float_of_half(((const uint16_t *)elements)[at]);
    default:
        return float_of_bits((uint32_t)((const uint16_t *)elements)[at] << 16);
    }
}

static inline int64_t load_whole(Type type, const void *elements, int64_t at)
{
    switch (type) {
    case TYPE_I64:
        return ((const int64_t *)elements)[at];
    case TYPE_I32:
        return ((const int32_t *)elements)[at];
    case TYPE_I16:
        return ((const int16_t *)elements)[at];
    case TYPE_I8:
        return ((const int8_t *)elements)[at];
    case TYPE_U32:
        return ((const uint32_t *)elements)[at];
    case TYPE_U16:
        return ((const uint16_t *)elements)[at];
    default:
        return ((const uint8_t *)elements)[at];
    }
}

static inline Interval load_interval(Type type, const void *elements, int64_t at)
{
    if (type_info[type].is_float) {
        double real = load_real(type, elements, at);
        return (Interval){.real = {real, real}};
    }
    int64_t whole = load_whole(type, elements, at);
    return (Interval){.whole = {whole, whole}};
}

/* These round or wrap to `type`. */
void store_real(Type type, void *elements, int64_t at, double value);
void store_whole(Type type, void *elements, int64_t at, int64_t value);
