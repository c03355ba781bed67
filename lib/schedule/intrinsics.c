#include "schedule/intrinsics.h"

#include "base/text.h"

const Intrinsic intrinsics[DOT_COUNT] = {
    [DOT_VNNI_U8I8] = {"vnni_u8i8", TYPE_U8, TYPE_I8, TYPE_I32, 4, {"avx512vnni", "avxvnni"}, 0},
    [DOT_VNNI_I16] = {"vnni_i16", TYPE_I16, TYPE_I16, TYPE_I32, 2, {"avx512vnni", "avxvnni"}, 0},
    [DOT_MADD_I16] = {"madd_i16", TYPE_I16, TYPE_I16, TYPE_I32, 2, {"avx2"}, 1},
    [DOT_MADD_U8I8] = {"madd_u8i8", TYPE_U8, TYPE_I8, TYPE_I32, 4, {"avx2"}, 6},
    [DOT_BF16] = {"dot_bf16", TYPE_BF16, TYPE_BF16, TYPE_F32, 2, {"avx512bf16"}, 0},
    [DOT_NEON_I8] = {"sdot_i8", TYPE_I8, TYPE_I8, TYPE_I32, 4, {"dotprod"}, 0},
    [DOT_NEON_U8] = {"udot_u8", TYPE_U8, TYPE_U8, TYPE_I32, 4, {"dotprod"}, 0},
    [DOT_NEON_U8I8] = {"usdot_u8i8", TYPE_U8, TYPE_I8, TYPE_I32, 4, {"i8mm"}, 0},
    [DOT_NEON_FLIPPED_U8I8] = {"dot_u8i8", TYPE_U8, TYPE_I8, TYPE_I32, 4, {"dotprod"}, 1},
    [DOT_NEON_I16] = {"smlal_i16", TYPE_I16, TYPE_I16, TYPE_I32, 2, {"neon"}, 7},
    [DOT_NEON_BF16] = {"bfmlal_bf16", TYPE_BF16, TYPE_BF16, TYPE_F32, 2, {"bf16"}, 0},
};

bool intrinsic_available(const Intrinsic *intrinsic, const Target *target)
{
    return target_has(target, intrinsic->features[0]) ||
           (intrinsic->features[1] && target_has(target, intrinsic->features[1]));
}

Error check_intrinsic(const Target *target, const char *name)
{
    for (const Intrinsic *intrinsic = intrinsics; intrinsic < intrinsics + DOT_COUNT; intrinsic++) {
        if (!same_text(intrinsic->name, name))
            continue;
        return intrinsic_available(intrinsic, target)
                   ? success()
                   : failure("%s needs %s, which the target lacks", name, intrinsic->features[0]);
    }
    return failure("unknown intrinsic %s", name);
}

bool intrinsic_matches(const Intrinsic *intrinsic, const Value *product, const Value *loads[2])
{
    if (!value_applies(product, OP_MUL) || product->type != intrinsic->sum)
        return false;
    for (int i = 0; i < 2; i++) {
        const Value *factor = product->operands[i];
        if (factor->kind != VALUE_CAST || factor->operands[0]->kind != VALUE_LOAD)
            return false;
    }
    int left = product->operands[0]->operands[0]->type != intrinsic->left;
    loads[0] = product->operands[left]->operands[0];
    loads[1] = product->operands[!left]->operands[0];
    return loads[0]->type == intrinsic->left && loads[1]->type == intrinsic->right;
}
