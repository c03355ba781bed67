#include "ir/value.h"

#include "base/integer.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { LARGEST_SIZE = 1 << 28 };

/* The nodes hidden in an index's opaque terms. */
static int64_t hidden_size(const Index *index)
{
    int64_t size = 0;
    for (int i = 0; i < index->count && (index->uses.traits & USES_COMPOUND); i++) {
        const Term *term = index->parts[i].term;
        size += term->value ? term->value->size : 0;
        size += term->left ? 1 + hidden_size(term->left) : 0;
        size += term->right ? hidden_size(term->right) : 0;
    }
    return size;
}

/* Completes and interns `draft`, which has its kind, type, operands and what else its kind needs.
 */
static const Value *make(Ir *ir, const Value *draft, const Index *const *indices, int count)
{
    union {
        Value value;
        char room[sizeof(Value) + (MAX_DIMENSIONS * sizeof(Index *))];
    } key;
    Value *value = memcpy(&key, draft, sizeof *draft);
    int64_t size = 1;
    for (int i = 0; i < COUNT(draft->operands) && draft->operands[i]; i++) {
        value->operand_count++;
        size += draft->operands[i]->size;
        uses_add(&value->uses, draft->operands[i]->uses);
    }
    for (int i = 0; i < count; i++) {
        value->indices[value->index_count++] = indices[i];
        size += hidden_size(indices[i]);
        uses_add(&value->uses, indices[i]->uses);
    }
    if (value->kind == VALUE_REDUCE) /* it is one scalar */
        value->uses.traits &= ~(uint32_t)USES_LANE;
    value->size = (int)smaller(size, LARGEST_SIZE);
    return ir_intern(ir, value, sizeof *value + ((size_t)count * sizeof(Index *)));
}

const Value *value_integer(Ir *ir, Type type, int64_t integer)
{
    if (type == TYPE_I64)
        return value_index(ir, index_constant(ir, integer));
    return make(ir, &(Value){VALUE_INTEGER, type, .integer = integer}, NULL, 0);
}

const Value *value_real(Ir *ir, Type type, double real)
{
    return make(ir, &(Value){VALUE_REAL, type, .real = real}, NULL, 0);
}

const Value *value_bool(Ir *ir, bool truth)
{
    return value_integer(ir, TYPE_BOOL, truth);
}

const Value *value_index(Ir *ir, const Index *index)
{
    return make(ir, &(Value){VALUE_INDEX, .type = TYPE_I64}, &index, 1);
}

/* The same test of sign with coprime coefficients, so that equal tests look equal. */
static const Index *reduce_test(Ir *ir, const Index *index)
{
    int64_t unit = 0;
    for (int i = 0; i < index->count; i++)
        unit = common_divisor(index->parts[i].coefficient, unit);
    if (unit > 1)
        index = index_divide(ir, index, unit);
    const Term *term = index->count == 1 ? index->parts[0].term : NULL;
    int64_t shift = 0;
    if (!term || term->kind != TERM_DIV || !range_is_overflow_safe(term->left->range) ||
        __builtin_mul_overflow(index->constant, term->divisor, &shift))
        return index;
    if (index->parts[0].coefficient > 0)
        return reduce_test(ir, index_affine(ir, term->left, 1, shift));
    return reduce_test(ir, index_affine(ir, term->left, -1, shift + term->divisor - 1));
}

const Value *value_test(Ir *ir, const Index *index)
{
    if (index->range.low < 0 && index->range.high >= 0 && range_is_overflow_safe(index->range))
        index = reduce_test(ir, index);
    if (index->range.low >= 0 || index->range.high < 0)
        return value_bool(ir, index->range.low >= 0);
    return make(ir, &(Value){VALUE_TEST, TYPE_BOOL, .uses.traits = USES_TEST}, &index, 1);
}

const Value *value_at_most(Ir *ir, const Index *index, int64_t limit)
{
    return value_test(ir, index_affine(ir, index, -1, limit));
}

const Value *value_load(Ir *ir, Buffer *buffer, const Index *const *indices, int count)
{
    return make(ir,
                &(Value){VALUE_LOAD, buffer->type, .uses.traits = USES_MEMORY, .buffer = buffer},
                indices, count);
}

const Value *value_cast(Ir *ir, Type type, const Value *operand)
{
    if (operand->type == type)
        return operand;
    if (!type_is_float(type) && operand->kind == VALUE_INTEGER)
        return value_integer(ir, type, type_wrap(type, operand->integer));
    if (!type_is_float(type) && operand->kind == VALUE_INDEX && !operand->indices[0]->count)
        return value_integer(ir, type, type_wrap(type, operand->indices[0]->constant));
    return make(ir, &(Value){VALUE_CAST, type, .operands = {operand}}, NULL, 0);
}

const Value *value_bits(Ir *ir, Type type, const Value *operand)
{
    return make(ir, &(Value){VALUE_BITS, type, .operands = {operand}}, NULL, 0);
}

/* Small enough that the product of two is overflow-safe. */
static bool is_small(const Index *index)
{
    return index->range.low > -(1 << 28) && index->range.high < (1 << 28);
}

/* NULL if the product could overflow. */
static const Index *scaled_if_safe(Ir *ir, const Index *index, int64_t scale)
{
    const Part part = {.coefficient = scale};
    bool overflow_safe = range_is_overflow_safe(range_of_sum(0, &part, &index->range, 1));
    return overflow_safe ? index_affine(ir, index, scale, 0) : NULL;
}

/* Arithmetic that stays in the normal form, or NULL. */
static const Index *fold_arithmetic(Ir *ir, Op op, const Index *left, const Index *right)
{
    int64_t constant = index_is_constant(right) ? right->constant : -1;
    switch (op) {
    case OP_ADD:
        return index_add(ir, left, right);
    case OP_SUB:
        return index_subtract(ir, left, right);
    case OP_MUL:
        if (index_is_constant(right))
            return scaled_if_safe(ir, left, right->constant);
        return index_is_constant(left) ? scaled_if_safe(ir, right, left->constant) : NULL;
    case OP_DIV:
        return constant > 0 ? index_divide(ir, left, constant) : NULL;
    case OP_MOD:
        return constant > 0 ? index_modulo(ir, left, constant) : NULL;
    case OP_AND:
        return constant >= 0 && !(constant & (constant + 1)) ? index_modulo(ir, left, constant + 1)
                                                             : NULL;
    case OP_SHL:
        return constant >= 0 && constant < SAFE_BITS ? scaled_if_safe(ir, left, 1LL << constant)
                                                     : NULL;
    case OP_SHR:
        return constant >= 0 && constant < SAFE_BITS ? index_divide(ir, left, 1LL << constant)
                                                     : NULL;
    case OP_MIN:
        return index_min(ir, left, right);
    case OP_MAX:
        return index_max(ir, left, right);
    default:
        return NULL;
    }
}

static const Value *fold_comparison(Ir *ir, Op op, const Index *gap)
{
    if (op == OP_EQ)
        return value_apply(ir, OP_BOTH, fold_comparison(ir, OP_GE, gap),
                           fold_comparison(ir, OP_LE, gap));
    if (op == OP_NE)
        return value_apply(ir, OP_NOT, fold_comparison(ir, OP_EQ, gap), NULL);
    int64_t sign = op == OP_GT || op == OP_GE ? 1 : -1;
    return value_test(ir, index_affine(ir, gap, sign, op == OP_GT || op == OP_LT ? -1 : 0));
}

static bool is_safe_index(const Value *value)
{
    return value->kind == VALUE_INDEX && range_is_overflow_safe(value->indices[0]->range);
}

static const Value *fold_indices(Ir *ir, Op op, const Value *left, const Value *right)
{
    if (op == OP_NEG && is_safe_index(left))
        return value_index(ir, index_affine(ir, left->indices[0], -1, 0));
    if (op == OP_ABS && is_safe_index(left))
        return value_index(
            ir, index_max(ir, left->indices[0], index_affine(ir, left->indices[0], -1, 0)));
    if (!right || !is_safe_index(left) || !is_safe_index(right))
        return NULL;
    if (op >= OP_LT && op <= OP_NE)
        return fold_comparison(ir, op, index_subtract(ir, left->indices[0], right->indices[0]));
    const Index *folded = fold_arithmetic(ir, op, left->indices[0], right->indices[0]);
    return folded ? value_index(ir, folded) : NULL;
}

static const Value *fold_not(Ir *ir, const Value *operand)
{
    if (operand->kind == VALUE_INTEGER)
        return value_bool(ir, !operand->integer);
    if (operand->kind == VALUE_TEST)
        return value_test(ir, index_affine(ir, operand->indices[0], -1, -1));
    if (value_applies(operand, OP_NOT))
        return operand->operands[0];
    if (!value_applies(operand, OP_BOTH) && !value_applies(operand, OP_EITHER))
        return NULL;
    return value_apply(ir, operand->op == OP_BOTH ? OP_EITHER : OP_BOTH,
                       value_apply(ir, OP_NOT, operand->operands[0], NULL),
                       value_apply(ir, OP_NOT, operand->operands[1], NULL));
}

static const Value *fold_logic(Op op, const Value *left, const Value *right)
{
    bool decisive = op == OP_EITHER;
    if (left->kind == VALUE_INTEGER)
        return value_is_true(left) == decisive ? left : right;
    if (right->kind == VALUE_INTEGER)
        return value_is_true(right) == decisive ? right : left;
    return left == right ? left : NULL;
}

/* Products with a literal 1 or -1. A sum with 0 stays, since it turns -0 into 0. */
static const Value *fold_literals(Ir *ir, Op op, const Value *left, const Value *right)
{
    if (op != OP_MUL || (left->kind != VALUE_REAL && right->kind != VALUE_REAL))
        return NULL;
    const Value *literal = left->kind == VALUE_REAL ? left : right;
    const Value *other = left->kind == VALUE_REAL ? right : left;
    if (literal->real == 1)
        return other;
    return literal->real == -1 ? value_apply(ir, OP_NEG, other, NULL) : NULL;
}

static const Value *apply(Ir *ir, Op op, const Value *left, const Value *right, bool fuses)
{
    const Value *folded = NULL;
    if (op == OP_NOT)
        folded = fold_not(ir, left);
    else if (left->type == TYPE_I64)
        folded = fold_indices(ir, op, left, right);
    else if (right && (op == OP_BOTH || op == OP_EITHER))
        folded = fold_logic(op, left, right);
    else if (right)
        folded = fold_literals(ir, op, left, right);
    if (folded)
        return folded;
    Type type = op >= OP_LT && op <= OP_NOT ? TYPE_BOOL : left->type;
    return make(ir, &(Value){VALUE_APPLY, type, op, .fuses = fuses, .operands = {left, right}},
                NULL, 0);
}

const Value *value_apply(Ir *ir, Op op, const Value *left, const Value *right)
{
    return apply(ir, op, left, right, false);
}

const Value *value_reapply(Ir *ir, const Value *model, const Value *left, const Value *right)
{
    return apply(ir, model->op, left, right, model->fuses);
}

const Value *value_fusing(Ir *ir, const Value *value)
{
    if (!value_applies(value, OP_MUL) || !type_is_float(value->type))
        return value;
    return apply(ir, OP_MUL, value->operands[0], value->operands[1], true);
}

const Value *value_fused_sum(Ir *ir, const Value *left, const Value *right)
{
    if (value_applies(right, OP_MUL))
        return value_apply(ir, OP_ADD, left, value_fusing(ir, right));
    return value_apply(ir, OP_ADD, value_fusing(ir, left), right);
}

static const Value *make_select(Ir *ir, const Value *condition, const Value *chosen,
                                const Value *other, bool blends)
{
    if (condition->kind == VALUE_INTEGER || chosen == other)
        return value_is_false(condition) ? other : chosen;
    const Value draft = {VALUE_SELECT, chosen->type, .blends = blends,
                         .operands = {condition, chosen, other}};
    return make(ir, &draft, NULL, 0);
}

const Value *value_select(Ir *ir, const Value *condition, const Value *chosen, const Value *other)
{
    return make_select(ir, condition, chosen, other, false);
}

const Value *value_blend(Ir *ir, const Value *condition, const Value *chosen, const Value *other)
{
    return make_select(ir, condition, chosen, other, true);
}

const Value *value_check(Ir *ir, const Value *operand, const Index *extent)
{
    const Value draft = {VALUE_CHECK, TYPE_I64, .uses.traits = USES_CHECK, .operands = {operand}};
    return make(ir, &draft, &extent, 1);
}

const Value *value_reduce(Ir *ir, Op op, const Var *lane, const Value *operand)
{
    const Value draft = {VALUE_REDUCE, operand->type, op, .lane = lane, .operands = {operand}};
    return make(ir, &draft, NULL, 0);
}

const Value *value_scan(Ir *ir, Op op, const Value *term, const Value *start, const Value *gain,
                        const Index *place)
{
    return make(ir, &(Value){VALUE_SCAN, term->type, op, .operands = {term, start, gain}}, &place,
                1);
}

const Value *value_dot(Ir *ir, int intrinsic, const Value *sum, const Value *left,
                       const Value *right)
{
    const Value draft = {VALUE_DOT, sum->type, .integer = intrinsic,
                         .operands = {sum, left, right}};
    return make(ir, &draft, NULL, 0);
}

const Value *value_shuffle(Ir *ir, const Value *operand, int64_t distance)
{
    const Value draft = {VALUE_SHUFFLE, operand->type, .integer = distance, .operands = {operand}};
    return make(ir, &draft, NULL, 0);
}

bool load_has_fixed_place(const Value *load)
{
    const Index *offset = load->indices[0];
    const Part *part = offset->count == 1 ? offset->parts : NULL;
    bool fixed = part ? part->coefficient == 1 && part->term->var && part->term->var->is_lane
                      : offset->count == 0;
    return fixed && offset->constant >= 0 && offset->constant < load->buffer->elements->constant;
}

static Range opaque_range(const Value *value)
{
    if (value->kind == VALUE_CHECK)
        return (Range){0, larger(value->indices[0]->range.high - 1, 0)};
    Type source = value->kind == VALUE_CAST ? value->operands[0]->type : TYPE_I64;
    if (source == TYPE_BOOL)
        return (Range){0, 1};
    if (source != TYPE_I64 && !type_is_float(source))
        return (Range){type_info[source].lowest, type_info[source].highest};
    if (value_applies(value, OP_MUL) && value->operands[0]->kind == VALUE_INDEX &&
        value->operands[1]->kind == VALUE_INDEX) {
        const Index *left = value->operands[0]->indices[0];
        const Index *right = value->operands[1]->indices[0];
        if (is_small(left) && is_small(right) && left->range.low >= 0 && right->range.low >= 0)
            return (Range){0, left->range.high * right->range.high};
    }
    return ANY_INTEGER;
}

const Index *value_as_index(Ir *ir, const Value *value)
{
    if (value->kind == VALUE_INDEX)
        return value->indices[0];
    if (value_applies(value, OP_ADD) || value_applies(value, OP_SUB))
        return index_add_scaled(ir, value_as_index(ir, value->operands[0]),
                                value_as_index(ir, value->operands[1]),
                                value->op == OP_ADD ? 1 : -1);
    return index_opaque(ir, value, opaque_range(value), value->uses);
}

const Index *index_multiply(Ir *ir, const Index *left, const Index *right)
{
    if (index_is_constant(right))
        return index_affine(ir, left, right->constant, 0);
    return value_as_index(ir,
                          value_apply(ir, OP_MUL, value_index(ir, left), value_index(ir, right)));
}

Op reducer_operation(Reducer reducer)
{
    static const Op operations[] = {
        [REDUCE_SUM] = OP_ADD, [REDUCE_PROD] = OP_MUL,   [REDUCE_MAX] = OP_MAX,
        [REDUCE_MIN] = OP_MIN, [REDUCE_ARGMAX] = OP_MAX, [REDUCE_ARGMIN] = OP_MIN};
    return operations[reducer];
}

const Value *reducer_identity(Ir *ir, Op op, Type type)
{
    const TypeInfo *info = &type_info[type];
    if (op == OP_ADD || op == OP_MUL)
        return info->is_float ? value_real(ir, type, op == OP_MUL)
                              : value_integer(ir, type, op == OP_MUL);
    if (info->is_float)
        return value_real(ir, type, op == OP_MAX ? -INFINITY : INFINITY);
    return value_integer(ir, type, op == OP_MAX ? info->lowest : info->highest);
}

const Value *lowest_finite(Ir *ir, Type type)
{
    return value_real(ir, type, type == TYPE_F32 ? -FLT_MAX : -DBL_MAX);
}
