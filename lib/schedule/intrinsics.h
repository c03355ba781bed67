/* The instructions that `tensorize` can use. Each adds, into every 32-bit lane, the exact products
 * of a group of narrow neighbours. */
#pragma once

#include "ir/value.h"
#include "target/target.h"

typedef enum {
    DOT_VNNI_U8I8,
    DOT_VNNI_I16,
    DOT_MADD_I16,
    DOT_MADD_U8I8,
    DOT_BF16,
    DOT_NEON_I8,
    DOT_NEON_U8,
    DOT_NEON_U8I8,
    DOT_NEON_FLIPPED_U8I8,
    DOT_NEON_I16,
    DOT_NEON_BF16,
    DOT_COUNT,
    /* No step can ask for this. It is DOT_MADD_U8I8 where no two products overflow an i16. */
    DOT_MADD_SMALL_U8I8,
} DotKind;

typedef struct {
    const char *name;
    Type left, right, sum;
    int group;
    const char *features[2]; /* the target needs one of them */
    int temporaries;         /* vector registers that it takes from a tile */
} Intrinsic;

/* Best first. */
extern const Intrinsic intrinsics[DOT_COUNT];

bool intrinsic_available(const Intrinsic *intrinsic, const Target *target);
Error check_intrinsic(const Target *target, const char *name);

/* A part of a sum's term, which counts where its condition holds. */
typedef struct {
    const Value *condition, *product;
} Addend;

typedef LIST(Addend) Addends;

/* An integer term cut at its additions, and at its conditions on counters other than lanes. So
 * `(k < 16 ? low : high) * x` is two products. There is at least one, and a few at most. */
Addends term_addends(Ir *ir, const Value *term);

/* How an instruction takes a product. */
typedef struct {
    DotKind kind;
    /* Left and right, in the instruction's types. Each is arithmetic on loads as wide as itself. */
    const Value *factors[2];
    /* What was added to each to bring it into its type's range; at most one is not 0. The sum then
     * has an excess, which is the dot product of that number and the other factor. */
    int64_t shifts[2];
} Dot;

/* Fails with the factor that does not fit, and why. The factors may be in either order. */
Error match_dot(Ir *ir, const Intrinsic *intrinsic, const Value *product, Dot *dot);
/* The target's best intrinsic for `product` with groups of that length, or any if it is 0. NULL if
 * there is none. */
const Intrinsic *best_intrinsic(Ir *ir, const Target *target, const Value *product, int64_t group,
                                Dot *dot);
