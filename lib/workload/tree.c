#include "workload/tree.h"

#include "workload/constant.h"

#include <math.h>

Expr *tree_node(Arena *arena, ExprKind kind, Type type, int count, Position position)
{
    Expr *expr = NEW(arena, Expr);
    *expr = (Expr){.kind = kind, .type = type, .count = count, .position = position};
    expr->operands = NEW_ARRAY(arena, Expr *, count);
    return expr;
}

Expr *tree_integer(Arena *arena, Type type, int64_t value, Position position)
{
    if (type_info[type].is_float)
        return tree_real(arena, type, (double)value, position);
    Expr *expr = tree_node(arena, EXPR_INTEGER, type, 0, position);
    expr->integer = type_wrap(type, value);
    return expr;
}

Expr *tree_real(Arena *arena, Type type, double value, Position position)
{
    Expr *expr = tree_node(arena, EXPR_FLOAT, type, 0, position);
    expr->real = type_only_stores(type) ? constant_narrow(type, value) : value;
    return expr;
}

Expr *tree_cast(Arena *arena, Type type, Expr *operand)
{
    if (operand->type == type)
        return operand;
    if (operand->kind == EXPR_INTEGER)
        return tree_integer(arena, type, operand->integer, operand->position);
    if (operand->kind == EXPR_FLOAT) {
        double value = constant_narrow(operand->type, operand->real);
        if (type_info[type].is_float)
            return tree_real(arena, type, value, operand->position);
        return tree_integer(arena, type, constant_saturate(type, value), operand->position);
    }
    Expr *cast = tree_node(arena, EXPR_CAST, type, 1, operand->position);
    cast->operands[0] = operand;
    return cast;
}

static Expr *fold(Arena *arena, const Expr *expr)
{
    const Expr *left = expr->operands[0];
    const Expr *right = expr->operands[expr->count - 1];
    if (left->kind == EXPR_INTEGER && right->kind == EXPR_INTEGER)
        return tree_integer(arena, expr->type,
                            constant_integer(expr->op, left->integer, right->integer),
                            left->position);
    double value = constant_real(expr->op, tree_constant(left), tree_constant(right));
    if (tree_is_truth(expr))
        return tree_integer(arena, expr->type, value != 0, left->position);
    return tree_real(arena, expr->type, value, left->position);
}

Expr *tree_apply(Arena *arena, Op op, Type type, Expr *left, Expr *right, Position position)
{
    Expr *expr = tree_node(arena, EXPR_APPLY, type, right ? 2 : 1, position);
    expr->op = op;
    expr->operands[0] = left;
    if (right)
        expr->operands[1] = right;
    if (!tree_is_constant(left))
        return expr;
    if ((op == OP_BOTH || op == OP_EITHER) && (tree_constant(left) != 0) == (op == OP_EITHER))
        return tree_integer(arena, type, op == OP_EITHER, position);
    return !right || tree_is_constant(right) ? fold(arena, expr) : expr;
}

Expr *tree_select(Arena *arena, Expr *condition, Expr *chosen, Expr *otherwise, Position position)
{
    if (tree_is_constant(condition))
        return tree_constant(condition) != 0 ? chosen : otherwise;
    Expr *select = tree_node(arena, EXPR_SELECT, chosen->type, 3, position);
    select->operands[0] = condition;
    select->operands[1] = chosen;
    select->operands[2] = otherwise;
    return select;
}

bool tree_equal(const Expr *left, const Expr *right)
{
    if (left->kind != right->kind || left->type != right->type || left->op != right->op ||
        left->index != right->index || left->integer != right->integer ||
        left->real != right->real || !signbit(left->real) != !signbit(right->real) ||
        left->checked != right->checked || left->count != right->count)
        return false;
    for (int i = 0; i < left->count; i++)
        if (!tree_equal(left->operands[i], right->operands[i]))
            return false;
    return true;
}

unsigned tree_uses(const Expr *expr)
{
    unsigned uses = type_info[expr->type].is_float ? USES_FLOATS : 0;
    if (expr->kind == EXPR_AXIS || expr->kind == EXPR_SIZE)
        uses |= 1U << tree_variable(expr);
    if (expr->kind == EXPR_READ)
        uses |= USES_DATA;
    for (int i = 0; i < expr->count; i++)
        uses |= tree_uses(expr->operands[i]);
    return uses;
}

unsigned tree_depends_on(const Tensor *tensor, const Expr *expr)
{
    unsigned uses = tree_uses(expr);
    for (int axis = tensor->rank + tensor->reduce_rank - 1; axis >= 0; axis--)
        if (uses >> axis & 1)
            uses |= tree_uses(tensor->axes[axis].extent);
    return uses;
}
