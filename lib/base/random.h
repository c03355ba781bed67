/* Seeded random numbers that are the same on every machine (SplitMix64). */
#pragma once

#include <stdint.h>
#include <string.h>
#include <xxhash.h>

typedef struct {
    uint64_t state;
} Random;

/* A stream of its own for each pair of seed and topic, such as a task's id. */
static inline Random random_stream(uint64_t seed, const char *topic)
{
    return (Random){XXH3_64bits_withSeed(topic, strlen(topic), seed)};
}

static inline uint64_t random_bits(Random *random)
{
    uint64_t bits = random->state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31);
}

/* From 0 to `count` - 1; `count` must be positive. */
static inline int64_t random_below(Random *random, int64_t count)
{
    return (int64_t)(random_bits(random) % (uint64_t)count);
}

/* At least 0 and below 1. */
static inline double random_unit(Random *random)
{
    return (double)(random_bits(random) >> 11) * 0x1p-53;
}
