#include "workload/pending.h"

#include "workload/span.h"
#include "workload/tree.h"

bool op_keeps_low_bits(Op op)
{
    return op == OP_ADD || op == OP_SUB || op == OP_MUL || op == OP_AND || op == OP_OR ||
           op == OP_XOR || op == OP_NEG;
}

bool pending_fits(PendingExpr value, Type type)
{
    SpanScope anything = span_scope(NULL);
    Span span = span_of(&anything, value.expr);
    return span.low >= type_info[type].lowest && span.high <= type_info[type].highest;
}

static Expr *retype_integer(Arena *arena, Expr *expr, Type type)
{
    bool to_float = type_info[type].is_float;
    if (tree_is_truth(expr) && !type_only_stores(type)) {
        expr->type = type;
        return expr;
    }
    if (expr->kind == EXPR_SELECT ||
        (expr->kind == EXPR_APPLY && !to_float && op_keeps_low_bits(expr->op))) {
        for (int i = expr->kind == EXPR_SELECT; i < expr->count; i++)
            expr->operands[i] = retype_integer(arena, expr->operands[i], type);
        expr->type = type;
        return expr;
    }
    if (to_float && pending_fits((PendingExpr){expr, PENDING_INTEGER}, TYPE_I32))
        expr = retype_integer(arena, expr, TYPE_I32);
    return tree_cast(arena, type, expr);
}

/* The operands from this one on are parts of the same untyped float. */
static int first_untyped_operand(const Expr *expr)
{
    if (expr->kind == EXPR_SELECT)
        return 1;
    return expr->kind == EXPR_APPLY && !tree_is_truth(expr) ? 0 : expr->count;
}

/* Steps and waves turn a small error in a large argument into a large error. */
static bool needs_f64(const Expr *expr)
{
    if (expr->kind == EXPR_APPLY &&
        (expr->op == OP_FLOOR || expr->op == OP_ROUND || expr->op == OP_SIN || expr->op == OP_COS))
        return true;
    for (int i = first_untyped_operand(expr); i < expr->count; i++)
        if (needs_f64(expr->operands[i]))
            return true;
    return false;
}

static void retype_as_f32(Expr *expr)
{
    expr->type = TYPE_F32;
    for (int i = first_untyped_operand(expr); i < expr->count; i++)
        retype_as_f32(expr->operands[i]);
}

Expr *pending_as(Arena *arena, PendingExpr value, Type type)
{
    if (value.kind == PENDING_INTEGER && type != TYPE_I64)
        return retype_integer(arena, value.expr, type);
    if (value.kind == PENDING_FLOAT && type == TYPE_F32 && !needs_f64(value.expr))
        retype_as_f32(value.expr);
    return tree_cast(arena, type, value.expr);
}
