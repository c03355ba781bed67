/* The context in which indices and values are made. Each is stored once, so two are equal exactly
 * when their pointers are. */
#pragma once

#include "base/arena.h"

#include <stdint.h>

/* Start with `Ir ir = {.arena = arena}`. */
typedef struct {
    Arena *arena;
    struct Interned **slots;
    int capacity, count;
    int variables;
} Ir;

/* The one copy of these bytes. A type that is interned must have no hidden padding. */
const void *ir_intern(Ir *ir, const void *bytes, size_t size);

/* The order in which interned things were made, which unlike their addresses is repeatable. */
int ir_serial(const void *interned);

typedef struct {
    int64_t low, high; /* inclusive */
} Range;

#define ANY_INTEGER ((Range){INT64_MIN, INT64_MAX})

enum { SAFE_BITS = 58 };

/* Sums of a few numbers in such a range cannot overflow, so only they may be reasoned about. */
static inline bool range_is_overflow_safe(Range range)
{
    return range.low > -(INT64_C(1) << SAFE_BITS) && range.high < (INT64_C(1) << SAFE_BITS);
}

/* An integer from 0 to extent - 1: an axis, a loop's counter or a size. */
typedef struct {
    const char *name;
    int id;
    int depth; /* loops further in have greater depths; a size has 0 */
    int64_t extent;
    bool is_lane;     /* counts the lanes of a vector */
    uint32_t threads; /* on a GPU, the bit of USES_THREADS for what it counts, if any */
} Var;

Var *ir_variable(Ir *ir, const char *name, int64_t extent, int depth);

/* What an index or value depends on, summed up so that most questions need no walk. */
typedef struct {
    uint64_t variables; /* bit id % 64 of each */
    int32_t depth;      /* of the innermost */
    uint32_t traits;
} Uses;

enum {
    USES_COMPOUND = 1, /* a term that is not a plain variable */
    USES_OPAQUE = 2,   /* a term that the normal form cannot see into */
    USES_MEMORY = 4,
    USES_CHECK = 8,
    USES_TEST = 16,
    USES_LANE = 32,
    USES_THREAD_X = 64, /* the next two bits are for y and z */
    USES_VIRTUAL_THREAD = 512,
    USES_THREADS = (7 * USES_THREAD_X) | USES_VIRTUAL_THREAD, /* it differs within a GPU's block */
};

/* Such an expression may change with any store, and may not be evaluated where it is not needed. */
static inline bool touches_memory(Uses uses)
{
    return uses.traits & (USES_MEMORY | USES_CHECK);
}

static inline uint64_t variable_bit(const Var *var)
{
    return UINT64_C(1) << (var->id % 64);
}

static inline void uses_add(Uses *uses, Uses more)
{
    uses->variables |= more.variables;
    uses->traits |= more.traits;
    if (more.depth > uses->depth)
        uses->depth = more.depth;
}
