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
    /* No step can ask for these two. They are u8 x i8 with the top bits flipped in the left
     * factor, or in the right. That factor may be a constant word instead of a load. */
    DOT_NEON_FLIP_LEFT,
    DOT_NEON_FLIP_RIGHT,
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

/* Whether `product` is widen(load) * widen(load) of the intrinsic's types, in either order. */
bool intrinsic_matches(const Intrinsic *intrinsic, const Value *product, const Value *loads[2]);
