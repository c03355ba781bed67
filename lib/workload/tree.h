/* Building and inspecting typed expressions. What is built from constants is folded. */
#pragma once

#include "workload/workload.h"

Expr *tree_node(Arena *arena, ExprKind kind, Type type, int count, Position position);
Expr *tree_integer(Arena *arena, Type type, int64_t value, Position position);
Expr *tree_real(Arena *arena, Type type, double value, Position position);
Expr *tree_cast(Arena *arena, Type type, Expr *operand);
/* `right` is NULL if `op` takes one operand. */
Expr *tree_apply(Arena *arena, Op op, Type type, Expr *left, Expr *right, Position position);
Expr *tree_select(Arena *arena, Expr *condition, Expr *chosen, Expr *otherwise, Position position);

static inline bool tree_is_constant(const Expr *expr)
{
    return expr->kind == EXPR_INTEGER || expr->kind == EXPR_FLOAT;
}

static inline double tree_constant(const Expr *expr)
{
    return expr->kind == EXPR_FLOAT ? expr->real : (double)expr->integer;
}

static inline bool op_compares(Op op)
{
    return op >= OP_LT && op <= OP_NE;
}

/* Whether it is a comparison or a logical operation, and so 0 or 1. */
static inline bool tree_is_truth(const Expr *expr)
{
    return expr->kind == EXPR_APPLY && expr->op >= OP_LT && expr->op <= OP_NOT;
}

bool tree_equal(const Expr *left, const Expr *right);

/* Axes and sizes share one numbering: the axes, then the sizes. */
enum { FIRST_SIZE = MAX_RANK + MAX_REDUCE_AXES, VARIABLE_COUNT = FIRST_SIZE + MAX_SIZES };

static inline int tree_variable(const Expr *expr)
{
    return expr->kind == EXPR_SIZE ? FIRST_SIZE + expr->index : expr->index;
}

/* A bit for each variable that occurs in an expression, and these. */
enum { USES_DATA = 1U << VARIABLE_COUNT, USES_FLOATS = USES_DATA << 1 };
unsigned tree_uses(const Expr *expr);
/* The same with what the extents of those axes use, and so on. */
unsigned tree_depends_on(const Tensor *tensor, const Expr *expr);
