#include "schedule/intrinsics.h"

#include "base/integer.h"
#include "base/text.h"
#include "schedule/narrow.h"

#include <inttypes.h>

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

enum { MOST_ADDENDS = 8 };

/* A select within `value` whose condition is on counters alone, or NULL. */
static const Value *find_choice(const Value *value)
{
    if (value->kind == VALUE_SELECT) {
        Uses uses = value->operands[0]->uses;
        bool suits =
            touches_memory(value->uses) && !touches_memory(uses) && !(uses.traits & USES_LANE);
        return suits ? value : NULL;
    }
    const Value *found = NULL;
    for (int i = 0; i < value->operand_count && !found; i++)
        found = find_choice(value->operands[i]);
    return found;
}

typedef struct {
    const Value *condition;
    bool holds;
} Choice;

static const Value *take_side(const Rewrite *rewrite, const Value *value)
{
    const Choice *choice = rewrite->context;
    if (value->kind != VALUE_SELECT || value->operands[0] != choice->condition)
        return NULL;
    return rewrite_value(rewrite, value->operands[choice->holds ? 1 : 2]);
}

Addends term_addends(Ir *ir, const Value *term)
{
    Addends addends = {0};
    PUSH(ir->arena, addends, (Addend){value_bool(ir, true), term});
    for (int i = 0; i < addends.count && addends.count < MOST_ADDENDS && term->type == TYPE_I32;) {
        const Addend whole = addends.items[i];
        bool adds = value_applies(whole.product, OP_ADD);
        const Value *select = adds ? NULL : find_choice(whole.product);
        if (!adds && !select) {
            i++;
            continue;
        }
        Addend parts[] = {whole, whole};
        for (int side = 0; side < 2; side++) {
            if (adds) {
                parts[side].product = whole.product->operands[side];
                continue;
            }
            const Value *test = select->operands[0];
            const Rewrite choose = {
                .ir = ir, .replace = take_side, .context = &(Choice){test, side == 0}};
            test = side == 0 ? test : value_apply(ir, OP_NOT, test, NULL);
            parts[side] = (Addend){value_apply(ir, OP_BOTH, whole.condition, test),
                                   rewrite_value(&choose, whole.product)};
        }
        addends.items[i] = parts[0];
        PUSH(ir->arena, addends, parts[1]);
    }
    return addends;
}

static const char *factor_name(Ir *ir, const Value *factor)
{
    Values loads = {0};
    collect_loads(ir->arena, factor, &loads);
    return loads.count
               ? arena_format(ir->arena, "the factor that reads %s", loads.items[0]->buffer->name)
               : "a factor";
}

/* What keeps a vector of whole groups from being computed in lanes of `type`, or NULL. */
static const char *obstacle(Ir *ir, const Value *value, Type type)
{
    if (!touches_memory(value->uses))
        return NULL;
    if (value->kind == VALUE_SELECT || value->type == TYPE_BOOL)
        return "has a condition";
    for (int i = 0; i < value->operand_count; i++) {
        const char *within = obstacle(ir, value->operands[i], type);
        if (within)
            return within;
    }
    if (!type_is_float(value->type) && type_info[value->type].bytes == type_info[type].bytes)
        return NULL;
    return arena_format(ir->arena,
                        value->kind == VALUE_LOAD ? "loads %s" : "needs arithmetic in %s",
                        type_info[value->type].name);
}

static Error fit_factor(Ir *ir, const Value *factor, Type type, const Value **fitted,
                        int64_t *shift)
{
    const TypeInfo *info = &type_info[type];
    *shift = 0;
    if (!(factor->uses.traits & USES_MEMORY))
        return failure("a factor reads no tensor");
    if (info->is_float) {
        *fitted = factor->kind == VALUE_CAST ? factor->operands[0] : factor;
        return (*fitted)->kind == VALUE_LOAD && (*fitted)->type == type
                   ? success()
                   : failure("%s is not a load of type %s", factor_name(ir, factor), info->name);
    }
    Range range = value_range(factor);
    *fitted = value_in_type(ir, factor, type);
    const char *cause = obstacle(ir, *fitted, type);
    if (cause)
        return failure("%s %s, and the instruction takes type %s", factor_name(ir, factor), cause,
                       info->name);
    *shift = larger(info->lowest - range.low, 0) + smaller(info->highest - range.high, 0);
    if (!type_holds(type, (Range){range.low + *shift, range.high + *shift}) ||
        !type_holds(type, (Range){*shift, *shift}))
        return failure("%s has the range %" PRId64 " to %" PRId64 ", which %s cannot hold",
                       factor_name(ir, factor), range.low, range.high, info->name);
    if (*shift)
        *fitted = value_apply(ir, OP_ADD, *fitted, value_integer(ir, type, *shift));
    return success();
}

/* The least is no excess. Next comes that of a broadcast, since the vectors of a row share it. */
static int excess_cost(const Dot *dot)
{
    if (!dot->shifts[0] && !dot->shifts[1])
        return 0;
    return dot->factors[dot->shifts[0] != 0]->uses.traits & USES_LANE ? 2 : 1;
}

static Error match_in_order(Ir *ir, DotKind kind, const Value *left, const Value *right, Dot *dot)
{
    dot->kind = kind;
    TRY(fit_factor(ir, left, intrinsics[kind].left, &dot->factors[0], &dot->shifts[0]));
    TRY(fit_factor(ir, right, intrinsics[kind].right, &dot->factors[1], &dot->shifts[1]));
    if (dot->shifts[0] && dot->shifts[1])
        return failure("neither factor's range lies within %s",
                       type_info[intrinsics[kind].left].name);
    /* vpmaddubsw saturates the sum of each pair. The right factor is at least -128. */
    if (kind == DOT_MADD_U8I8 &&
        larger(value_range(left).high, 0) + dot->shifts[0] <= INT16_MAX / (2 * -INT8_MIN))
        dot->kind = DOT_MADD_SMALL_U8I8;
    return success();
}

Error match_dot(Ir *ir, const Intrinsic *intrinsic, const Value *product, Dot *dot)
{
    if (!value_applies(product, OP_MUL) || product->type != intrinsic->sum)
        return failure("the term is not a product of type %s", type_info[intrinsic->sum].name);
    /* This one is whichever of two instructions leaves the cheaper excess. */
    bool flips = intrinsic == &intrinsics[DOT_NEON_FLIPPED_U8I8];
    const DotKind kinds[] = {flips ? DOT_NEON_I8 : (DotKind)(intrinsic - intrinsics), DOT_NEON_U8};
    Error outcome = success();
    for (int i = 0; i < (flips ? 4 : 2); i++) {
        Dot tried = {0};
        Error error = match_in_order(ir, kinds[i / 2], product->operands[i % 2],
                                     product->operands[1 - (i % 2)], &tried);
        if (i == 0 ||
            (!error.failed && (outcome.failed || excess_cost(&tried) < excess_cost(dot)))) {
            outcome = error;
            *dot = tried;
        }
    }
    return outcome;
}

const Intrinsic *best_intrinsic(Ir *ir, const Target *target, const Value *product, int64_t group,
                                Dot *dot)
{
    const Intrinsic *best = NULL;
    for (const Intrinsic *intrinsic = intrinsics; intrinsic < intrinsics + DOT_COUNT; intrinsic++) {
        Dot tried = {0};
        if ((group && intrinsic->group != group) || !intrinsic_available(intrinsic, target) ||
            match_dot(ir, intrinsic, product, &tried).failed ||
            (best && excess_cost(&tried) >= excess_cost(dot)))
            continue;
        best = intrinsic;
        *dot = tried;
    }
    return best;
}
