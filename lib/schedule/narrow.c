/* Integer arithmetic in narrower types. The low bits of a sum, a product or a bitwise operation
 * depend only on the low bits of its operands. Any other operation needs them whole. */
#include "schedule/narrow.h"

#include "base/integer.h"

/* Bytes. Bytes have no multiplication or shift on x86, so they are used only if a result is one. */
enum { USUAL_NARROW = 2 };

Type narrowest_type(Range range, int bytes, Type own)
{
    static const Type types[] = {TYPE_U8, TYPE_I8, TYPE_U16, TYPE_I16, TYPE_I32, TYPE_U32};
    for (int i = 0; i < COUNT(types) && type_info[types[i]].bytes < type_info[own].bytes; i++) {
        if (type_info[types[i]].bytes >= bytes && type_holds(types[i], range))
            return types[i];
    }
    return own;
}

static bool is_integer(const Value *value)
{
    return value->type != TYPE_BOOL && !type_is_float(value->type);
}

static bool keeps_to_low_bits(Op op)
{
    return op <= OP_MUL || (op >= OP_AND && op <= OP_XOR) || op == OP_SHL || op == OP_NEG;
}

/* A shift's count is below 64, so every type holds it. */
static const Value *apply_in_type(Ir *ir, const Value *value, Type type)
{
    const Value *left = value_in_type(ir, value->operands[0], type);
    const Value *right = value->operands[1] ? value_in_type(ir, value->operands[1], type) : NULL;
    return value_apply(ir, value->op, left, right);
}

static const Value *apply_to_whole_operands(Ir *ir, const Value *value, int bytes)
{
    Range left = value_range(value->operands[0]);
    Range right = value->operands[1] ? value_range(value->operands[1]) : left;
    const Range both = {smaller(left.low, right.low), larger(left.high, right.high)};
    return apply_in_type(ir, value, narrowest_type(both, bytes, value->operands[0]->type));
}

static const Value *select_in_type(Ir *ir, const Value *select, Type type)
{
    const Value *chosen = value_in_type(ir, select->operands[1], type);
    const Value *other = value_in_type(ir, select->operands[2], type);
    if (chosen == other && (select->operands[0]->uses.traits & USES_CHECK))
        return value_cast(ir, type, select); /* a stray index must still fail the call */
    return value_select(ir, value_narrowed(ir, select->operands[0]), chosen, other);
}

const Value *value_in_type(Ir *ir, const Value *value, Type type)
{
    int bytes = type_info[type].bytes;
    if (value->operand_count == 0 || value->kind == VALUE_CHECK || value->kind == VALUE_BITS)
        return value_cast(ir, type, value);
    if (type_info[value->type].bytes < bytes)
        return value_cast(ir, type, value_in_type(ir, value, value->type));
    if (value->kind == VALUE_CAST) {
        const Value *operand = value->operands[0];
        if (is_integer(operand))
            return value_in_type(ir, operand, type);
        operand = value_narrowed(ir, operand);
        return value_cast(ir, type, /* from a float it stops at the limits of its own type */
                          operand->type == TYPE_BOOL ? operand
                                                     : value_cast(ir, value->type, operand));
    }
    Type enough =
        bytes > USUAL_NARROW ? narrowest_type(value_range(value), USUAL_NARROW, type) : type;
    if (enough != type)
        return value_cast(ir, type, value_in_type(ir, value, enough));
    if (value->kind == VALUE_SELECT)
        return select_in_type(ir, value, type);
    return keeps_to_low_bits(value->op)
               ? apply_in_type(ir, value, type)
               : value_cast(ir, type, apply_to_whole_operands(ir, value, bytes));
}

const Value *value_narrowed(Ir *ir, const Value *value)
{
    if (is_integer(value))
        return value_in_type(ir, value, value->type);
    if (value->kind == VALUE_APPLY && is_integer(value->operands[0])) /* a comparison */
        return apply_to_whole_operands(ir, value, 1);
    const Value *operands[3] = {0};
    for (int i = 0; i < value->operand_count; i++)
        operands[i] = value_narrowed(ir, value->operands[i]);
    switch (value->kind) {
    case VALUE_CAST:
        return value_cast(ir, value->type, operands[0]);
    case VALUE_APPLY:
        return value_reapply(ir, value, operands[0], operands[1]);
    case VALUE_SELECT:
        return value_select(ir, operands[0], operands[1], operands[2]);
    default:
        return value;
    }
}
