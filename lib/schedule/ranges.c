/* Intervals of integer values. One that may wrap is its whole type's. */
#include "base/integer.h"
#include "schedule/narrow.h"

/* What the conditions of the selects round a value say. */
typedef struct Assumption {
    const Value *value;
    Range range;
    const struct Assumption *outer;
} Assumption;

static Range range_assuming(const Value *value, const Assumption *assumed);

static Range within_type(Type type, Range range)
{
    return type_holds(type, range) ? range
                                   : (Range){type_info[type].lowest, type_info[type].highest};
}

static Range either(Range left, Range right)
{
    return (Range){smaller(left.low, right.low), larger(left.high, right.high)};
}

static int64_t magnitude(Range range)
{
    return larger(-range.low, range.high);
}

static Range product(Range left, Range right)
{
    Range range = {INT64_MAX, INT64_MIN};
    for (int i = 0; i < 4; i++) {
        int64_t corner = 0;
        if (__builtin_mul_overflow(i & 1 ? left.low : left.high, i & 2 ? right.low : right.high,
                                   &corner))
            return ANY_INTEGER;
        range = either(range, (Range){corner, corner});
    }
    return range;
}

static Range quotient(Range left, Range right)
{
    if (right.low <= 0)
        return (Range){left.low >= 0 && right.low == 0 ? 0 : -magnitude(left), magnitude(left)};
    return (Range){floor_divide(left.low, left.low < 0 ? right.low : right.high),
                   floor_divide(left.high, left.high < 0 ? right.high : right.low)};
}

static Range bitwise(Op op, Range left, Range right)
{
    if (op == OP_AND && (left.low >= 0 || right.low >= 0))
        return (Range){0, smaller(left.low >= 0 ? left.high : INT64_MAX,
                                  right.low >= 0 ? right.high : INT64_MAX)};
    Range both = either(left, right);
    int64_t power = 1;
    while (power <= both.high || -power > both.low)
        power *= 2;
    return (Range){both.low < 0 ? -power : 0, power - 1};
}

static Range shifted(Op op, Range left, Range count)
{
    if (count.low < 0 || (op == OP_SHL && count.high > SAFE_BITS))
        return ANY_INTEGER;
    const Range powers = {INT64_C(1) << smaller(count.low, SAFE_BITS),
                          INT64_C(1) << smaller(count.high, SAFE_BITS)};
    return op == OP_SHL ? product(left, powers) : quotient(left, powers);
}

/* Before it wraps. */
static Range operation_range(Op op, Range left, Range right)
{
    if (!range_is_overflow_safe(left) || !range_is_overflow_safe(right))
        return ANY_INTEGER;
    switch (op) {
    case OP_ADD:
        return (Range){left.low + right.low, left.high + right.high};
    case OP_SUB:
        return (Range){left.low - right.high, left.high - right.low};
    case OP_MUL:
        return product(left, right);
    case OP_DIV:
        return quotient(left, right);
    case OP_MOD:
        return (Range){smaller(right.low + 1, 0), larger(right.high - 1, 0)};
    case OP_AND:
    case OP_OR:
    case OP_XOR:
        return bitwise(op, left, right);
    case OP_MIN:
        return (Range){smaller(left.low, right.low), smaller(left.high, right.high)};
    case OP_MAX:
        return (Range){larger(left.low, right.low), larger(left.high, right.high)};
    case OP_SHL:
    case OP_SHR:
        return shifted(op, left, right);
    case OP_NEG:
        return (Range){-left.high, -left.low};
    case OP_ABS:
        return (Range){0, magnitude(left)};
    default:
        return ANY_INTEGER;
    }
}

/* A clamp may be spelled `x > 255 ? 255 : x`, so each side knows of a comparison with a constant.
 */
static Range side_range(const Value *select, bool holds, const Assumption *outer)
{
    const Value *test = select->operands[0];
    const Value *side = select->operands[holds ? 1 : 2];
    if (test->kind != VALUE_APPLY || test->op < OP_LT || test->op > OP_GE ||
        test->operands[1]->kind != VALUE_INTEGER)
        return range_assuming(side, outer);
    int64_t limit = test->operands[1]->integer;
    bool strict = (test->op == OP_LT || test->op == OP_GT) == holds;
    Range range = (test->op <= OP_LE) == holds ? (Range){INT64_MIN, limit - strict}
                                               : (Range){limit + strict, INT64_MAX};
    return range_assuming(side, &(Assumption){test->operands[0], range, outer});
}

static Range unwrapped_range(const Value *value, const Assumption *assumed)
{
    const Value *first = value->operands[0];
    switch (value->kind) {
    case VALUE_INTEGER:
        return (Range){value->integer, value->integer};
    case VALUE_INDEX:
        return value->indices[0]->range;
    case VALUE_LOAD:
        return value->buffer->stage ? stage_range(value->buffer->stage) : ANY_INTEGER;
    case VALUE_CAST:
        if (first->type == TYPE_BOOL)
            return (Range){0, 1};
        return type_is_float(first->type) ? ANY_INTEGER : range_assuming(first, assumed);
    case VALUE_APPLY:
        return operation_range(value->op, range_assuming(first, assumed),
                               value->operands[1] ? range_assuming(value->operands[1], assumed)
                                                  : (Range){0, 0});
    case VALUE_SELECT:
        return either(side_range(value, true, assumed), side_range(value, false, assumed));
    default:
        return ANY_INTEGER;
    }
}

static Range range_assuming(const Value *value, const Assumption *assumed)
{
    Range range = within_type(value->type, unwrapped_range(value, assumed));
    for (; assumed; assumed = assumed->outer) {
        const Range common = {larger(range.low, assumed->range.low),
                              smaller(range.high, assumed->range.high)};
        if (assumed->value == value && common.low <= common.high)
            range = common;
    }
    return range;
}

Range value_range(const Value *value)
{
    return range_assuming(value, NULL);
}

static Range reduction_range(const Stage *stage, Range term)
{
    Range terms = {1, 1};
    for (int i = stage->rank; i < stage->axis_count; i++) {
        const StageAxis *axis = &stage->axes[i];
        terms = product(terms, (Range){axis->extent->range.low > 0, axis->var->extent});
    }
    if (stage->reducer == REDUCE_SUM)
        return product(term, terms);
    /* The maximum or minimum of nothing is the type's limit. */
    return stage->reducer != REDUCE_PROD && terms.low > 0 ? term : ANY_INTEGER;
}

Range stage_range(Stage *stage)
{
    if (!stage->has_range) {
        bool follows = stage->body && !stage->order.count && !finds_index(stage->reducer);
        Range range = follows ? value_range(stage->body) : ANY_INTEGER;
        stage->range = within_type(
            stage->buffer->type, follows && stage->reducer ? reduction_range(stage, range) : range);
        stage->has_range = true;
    }
    return stage->range;
}
