/* The typing rules of expressions. */
#include "base/text.h"
#include "workload/span.h"
#include "workload/typer.h"

#include <math.h>

/* What two operands are converted to. */
typedef struct {
    PendingKind kind;
    Type type;
} CommonType;

/* Whether the low bits of the result follow from the low bits of the operands. */
static bool op_keeps_low_bits(Op op)
{
    return op == OP_ADD || op == OP_SUB || op == OP_MUL || op == OP_AND || op == OP_OR ||
           op == OP_XOR || op == OP_NEG;
}

/* Whether an integer value is always within an integer type. */
static bool pending_fits(PendingExpr value, Type type)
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
    if (to_float && pending_fits((PendingExpr){expr, .kind = PENDING_INTEGER}, TYPE_I32))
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

Expr *typer_convert(Typer *typer, PendingExpr value, Type type)
{
    if (value.fraction && type_info[type].is_float)
        source_warn(typer->source, value.fraction->position,
                    "this divides integers, so it rounds down before it meets a float; write one "
                    "as a float, as in `1.0 / 12`, or cast the quotient");
    return pending_as(typer->arena, value, type);
}

PendingExpr typer_stand_in(Typer *typer)
{
    return typer_number(typer, (Param){0}, (Position){1, 1});
}

static bool is_float(PendingExpr value)
{
    return type_info[value.expr->type].is_float;
}

static const char *type_name(PendingExpr value)
{
    return type_info[value.expr->type].name;
}

static PendingExpr computable(Typer *typer, const Syntax *syntax)
{
    PendingExpr value = typer_expression(typer, syntax);
    if (type_only_stores(value.expr->type))
        source_fail(typer->source, syntax->position,
                    "%s only stores: cast to compute, as in `f32(...)`", type_name(value));
    return value;
}

/* An operand that is typed, and is reported on, but whose value does not matter. */
static PendingExpr maybe_unused(Typer *typer, const Syntax *syntax, bool unused,
                                PendingExpr (*type)(Typer *, const Syntax *))
{
    bool strict = typer->strict;
    typer->strict = strict && !unused;
    PendingExpr value = type(typer, syntax);
    typer->strict = strict;
    return value;
}

static CommonType common_type(Typer *typer, const Syntax *syntax, PendingExpr left,
                              PendingExpr right)
{
    PendingExpr strong = left.kind >= right.kind ? left : right;
    PendingExpr weak = left.kind >= right.kind ? right : left;
    if (weak.kind == PENDING_TYPED && weak.expr->type != strong.expr->type)
        source_fail(typer->source, syntax->position,
                    "mixed types: %s and %s meet in `%s`; cast one, as in `%s(...)`",
                    type_name(left), type_name(right), syntax->name,
                    type_name(is_float(left) || !is_float(right) ? left : right));
    if (weak.kind == PENDING_FLOAT && strong.kind == PENDING_TYPED && !is_float(strong))
        source_fail(typer->source, syntax->position,
                    "mixed types: %s and a float meet in `%s`; cast, as in `f32(...)`",
                    type_name(strong), syntax->name);
    if (!is_float(strong) && weak.kind != PENDING_INTEGER && weak.kind != PENDING_TYPED)
        strong = weak;
    return (CommonType){strong.kind, strong.expr->type};
}

/* In `byte < 256` or `byte / 256` the number must not wrap to the byte's type first. */
static Type working_type(Op op, CommonType common, PendingExpr left, PendingExpr right)
{
    if (type_info[common.type].is_float || common.type == TYPE_I64 || op_keeps_low_bits(op))
        return common.type;
    bool fits = (left.kind == PENDING_TYPED || pending_fits(left, common.type)) &&
                (right.kind == PENDING_TYPED || pending_fits(right, common.type));
    return fits ? common.type : TYPE_I64;
}

static void check_constants(Typer *typer, const Syntax *syntax, Op op, PendingExpr left,
                            PendingExpr right)
{
    if (!typer->strict || !tree_is_constant(left.expr) || !tree_is_constant(right.expr))
        return;
    if ((op == OP_DIV || op == OP_MOD) && tree_constant(right.expr) == 0) {
        const Syntax *divisor = syntax->operands.items[1];
        source_fail(typer->source, syntax->position, "division by zero in `%s`: %s is 0",
                    typer->tree->statements.items[typer->defined].name,
                    divisor->kind == SYNTAX_NAME ? divisor->name : "the divisor");
    } else if (!is_float(left) && !is_float(right)) {
        Int128 exact = constant_exact(op, left.expr->integer, right.expr->integer);
        if (exact < INT64_MIN || exact > INT64_MAX)
            source_fail(typer->source, syntax->position,
                        "size overflow: the result of `%s` does not fit in 64 bits", syntax->name);
    }
}

static bool needs_integers(Op op, PendingExpr left, PendingExpr right)
{
    if (op == OP_MOD)
        return !tree_is_constant(left.expr) || !tree_is_constant(right.expr);
    return op == OP_AND || op == OP_OR || op == OP_XOR || op == OP_SHL || op == OP_SHR;
}

static PendingExpr as_float(Typer *typer, PendingExpr value)
{
    return is_float(value)
               ? value
               : (PendingExpr){typer_convert(typer, value, TYPE_F64), .kind = PENDING_FLOAT};
}

static PendingExpr type_logical(Typer *typer, const Syntax *syntax)
{
    Expr *left = computable(typer, syntax->operands.items[0]).expr;
    Expr *right = NULL;
    if (syntax->op != OP_NOT) {
        bool decided =
            tree_is_constant(left) && (tree_constant(left) != 0) == (syntax->op == OP_EITHER);
        right = maybe_unused(typer, syntax->operands.items[1], decided, computable).expr;
    }
    return (PendingExpr){
        tree_apply(typer->arena, syntax->op, TYPE_I64, left, right, syntax->position),
        .kind = PENDING_INTEGER};
}

static PendingExpr apply_unary(Typer *typer, const Syntax *syntax, Op op, PendingExpr operand)
{
    if (op >= OP_EXP)
        operand = as_float(typer, operand);
    check_constants(typer, syntax, op, operand, operand);
    operand.expr =
        tree_apply(typer->arena, op, operand.expr->type, operand.expr, NULL, syntax->position);
    return operand;
}

static PendingExpr type_unary(Typer *typer, const Syntax *syntax, Op op)
{
    return apply_unary(typer, syntax, op, computable(typer, syntax->operands.items[0]));
}

static bool is_literal(const Syntax *syntax)
{
    return syntax->kind == SYNTAX_INTEGER ||
           (syntax->kind == SYNTAX_OPERATOR && syntax->op == OP_NEG &&
            is_literal(syntax->operands.items[0]));
}

/* `2 / 3` and `1 / N`, but not `N / 2`, which is often meant to round. */
static const Syntax *find_fraction(const Syntax *syntax, Op op, PendingExpr left, PendingExpr right)
{
    if (op != OP_DIV || left.expr->kind != EXPR_INTEGER || right.expr->kind != EXPR_INTEGER ||
        constant_integer(OP_MOD, left.expr->integer, right.expr->integer) == 0)
        return left.fraction ? left.fraction : right.fraction;
    bool literals = is_literal(syntax->operands.items[0]) && is_literal(syntax->operands.items[1]);
    return literals || fabs(tree_constant(left.expr)) < fabs(tree_constant(right.expr)) ? syntax
                                                                                        : NULL;
}

static PendingExpr combine(Typer *typer, const Syntax *syntax, Op op, PendingExpr left,
                           PendingExpr right)
{
    Arena *arena = typer->arena;
    CommonType common = common_type(typer, syntax, left, right);
    if (typer->source->error.failed)
        return typer_stand_in(typer);
    Type working = working_type(op, common, left, right);
    const Syntax *fraction =
        common.kind == PENDING_INTEGER ? find_fraction(syntax, op, left, right) : NULL;
    Expr *first = typer_convert(typer, left, working);
    Expr *result = tree_apply(arena, op, op_compares(op) ? TYPE_I64 : working, first,
                              typer_convert(typer, right, working), syntax->position);
    if (op_compares(op))
        return (PendingExpr){result, .kind = PENDING_INTEGER};
    return (PendingExpr){tree_cast(arena, common.type, result), common.kind, fraction};
}

static PendingExpr type_binary(Typer *typer, const Syntax *syntax, Op op)
{
    PendingExpr left = computable(typer, syntax->operands.items[0]);
    PendingExpr right = computable(typer, syntax->operands.items[1]);
    if (op == OP_POW || op == OP_ATAN2) {
        if (left.kind == PENDING_TYPED && right.kind == PENDING_TYPED)
            common_type(typer, syntax, left, right);
        left = as_float(typer, left);
        right = as_float(typer, right);
    }
    if (needs_integers(op, left, right) && (is_float(left) || is_float(right))) {
        source_fail(typer->source, syntax->position, "`%s` takes integers, not floats",
                    syntax->name);
        return typer_stand_in(typer);
    }
    check_constants(typer, syntax, op, left, right);
    if (op != OP_SHL && op != OP_SHR)
        return combine(typer, syntax, op, left, right);
    left.expr =
        tree_apply(typer->arena, op, left.expr->type, left.expr, right.expr, syntax->position);
    return left;
}

static PendingExpr type_operator(Typer *typer, const Syntax *syntax)
{
    if (syntax->op == OP_BOTH || syntax->op == OP_EITHER || syntax->op == OP_NOT)
        return type_logical(typer, syntax);
    return syntax->op == OP_NEG ? type_unary(typer, syntax, OP_NEG)
                                : type_binary(typer, syntax, syntax->op);
}

static PendingExpr type_cast(Typer *typer, const Syntax *syntax, Type type)
{
    PendingExpr operand = typer_expression(typer, syntax->operands.items[0]);
    Expr *cast = pending_as(typer->arena, operand, type);
    cast->by_cast = true;
    return (PendingExpr){cast, .kind = PENDING_TYPED};
}

static PendingExpr type_bitcast(Typer *typer, const Syntax *syntax)
{
    const Syntax *target = syntax->operands.items[0];
    Type type = TYPE_F32;
    if (target->kind != SYNTAX_NAME || !type_from_name(target->name, &type))
        source_fail(typer->source, target->position, "expected a type, as in `bitcast(f16, x)`");
    PendingExpr operand = typer_expression(typer, syntax->operands.items[1]);
    if (operand.kind != PENDING_TYPED)
        source_fail(typer->source, syntax->position,
                    "`bitcast` needs a value that has a type; cast it, as in `u16(...)`");
    if (type_info[operand.expr->type].bytes != type_info[type].bytes)
        source_fail(typer->source, syntax->position,
                    "`bitcast` keeps the bits, but %s has %d and %s has %d", type_name(operand),
                    8 * type_info[operand.expr->type].bytes, type_info[type].name,
                    8 * type_info[type].bytes);
    Expr *bits = tree_cast(typer->arena, type, operand.expr);
    if (type != operand.expr->type && (type_info[type].is_float || is_float(operand))) {
        bits = tree_node(typer->arena, EXPR_BITS, type, 1, syntax->position);
        bits->operands[0] = operand.expr;
    }
    return (PendingExpr){bits, .kind = PENDING_TYPED};
}

static PendingExpr type_clamp(Typer *typer, const Syntax *syntax)
{
    PendingExpr value = type_binary(typer, syntax, OP_MAX);
    return combine(typer, syntax, OP_MIN, value, computable(typer, syntax->operands.items[2]));
}

static PendingExpr type_ceil(Typer *typer, const Syntax *syntax)
{
    PendingExpr value = as_float(typer, computable(typer, syntax->operands.items[0]));
    value = apply_unary(typer, syntax, OP_FLOOR, apply_unary(typer, syntax, OP_NEG, value));
    return apply_unary(typer, syntax, OP_NEG, value);
}

static PendingExpr type_call(Typer *typer, const Syntax *syntax)
{
    static const struct {
        const char *name;
        int arguments;
        PendingExpr (*type)(Typer *, const Syntax *);
    } derived[] = {{"clamp", 3, type_clamp}, {"ceil", 1, type_ceil}, {"bitcast", 2, type_bitcast}};
    const Statement *known = typer_find(typer, syntax->name);
    if (known && known->kind == STATEMENT_DEF)
        return typer_expand_call(typer, known, syntax);
    for (int i = 0; i < COUNT(derived); i++)
        if (same_text(syntax->name, derived[i].name))
            return typer_has_arguments(typer, syntax, derived[i].arguments)
                       ? derived[i].type(typer, syntax)
                       : typer_stand_in(typer);
    Type type = TYPE_F32;
    bool is_cast = type_from_name(syntax->name, &type);
    Op op = 0;
    while (op < OP_COUNT && !same_text(syntax->name, op_name(op)))
        op++;
    if (!is_cast && op == OP_COUNT)
        return typer_refuse_name(typer, syntax);
    if (!typer_has_arguments(typer, syntax, op <= OP_POW ? 2 : 1))
        return typer_stand_in(typer);
    if (is_cast)
        return type_cast(typer, syntax, type);
    return op <= OP_POW ? type_binary(typer, syntax, op) : type_unary(typer, syntax, op);
}

static bool is_plain_number(PendingExpr value)
{
    return value.kind <= PENDING_FLOAT && tree_is_constant(value.expr);
}

static PendingExpr type_select(Typer *typer, const Syntax *syntax)
{
    Expr *condition = computable(typer, syntax->operands.items[0]).expr;
    bool decided = tree_is_constant(condition);
    bool holds = decided && tree_constant(condition) != 0;
    PendingExpr first =
        maybe_unused(typer, syntax->operands.items[1], decided && !holds, typer_expression);
    PendingExpr second = maybe_unused(typer, syntax->operands.items[2], holds, typer_expression);
    if (decided && is_plain_number(first) && is_plain_number(second))
        return holds ? first : second;
    CommonType common = common_type(typer, syntax, first, second);
    Expr *chosen = typer_convert(typer, first, common.type);
    Expr *other = typer_convert(typer, second, common.type);
    return (PendingExpr){tree_select(typer->arena, condition, chosen, other, syntax->position),
                         .kind = common.kind};
}

Expr *typer_integer(Typer *typer, const Syntax *syntax, const char *what)
{
    PendingExpr value = typer_expression(typer, syntax);
    if (is_float(value) && tree_is_constant(value.expr))
        source_fail(typer->source, syntax->position, "float %s: %s is the float %g, not an integer",
                    what, syntax->kind == SYNTAX_NAME ? syntax->name : "this", value.expr->real);
    else if (is_float(value))
        source_fail(typer->source, syntax->position,
                    "float %s: an integer is needed; cast, as in `i64(...)`", what);
    return pending_as(typer->arena, value, TYPE_I64);
}

static PendingExpr type_read(Typer *typer, const Syntax *syntax)
{
    /* A def's parameter may stand for a tensor. */
    const Expansion *within = typer->expansion;
    Syntax use = *syntax;
    for (const Syntax *argument = expansion_argument(&within, use.name); argument;
         argument = expansion_argument(&within, use.name)) {
        if (argument->kind != SYNTAX_NAME)
            source_fail(typer->source, argument->position,
                        "`%s` is read as a tensor, so this must be a tensor's name", syntax->name);
        use.name = argument->name;
    }
    int index = workload_tensor(typer->workload, use.name);
    if (index < 0)
        return typer_refuse_name(typer, &use);
    const Tensor *tensor = &typer->workload->tensors.items[index];
    int count = syntax->operands.count;
    if (count != tensor->rank)
        source_fail(typer->source, syntax->position,
                    "wrong rank: `%s` has %d %s and is read with %d %s", tensor->name, tensor->rank,
                    tensor->rank == 1 ? "axis" : "axes", count, count == 1 ? "index" : "indices");
    Expr *read = tree_node(typer->arena, EXPR_READ, tensor->type, count, syntax->position);
    read->index = index;
    for (int i = 0; i < count; i++)
        read->operands[i] = typer_integer(typer, syntax->operands.items[i], "index");
    return (PendingExpr){read, .kind = PENDING_TYPED};
}

PendingExpr typer_number(Typer *typer, Param number, Position position)
{
    if (number.is_float)
        return (PendingExpr){tree_real(typer->arena, TYPE_F64, number.real, position),
                             .kind = PENDING_FLOAT};
    return (PendingExpr){tree_integer(typer->arena, TYPE_I64, number.integer, position),
                         .kind = PENDING_INTEGER};
}

static PendingExpr type_literal(Typer *typer, const Syntax *syntax)
{
    Param number = {NULL, syntax->kind == SYNTAX_FLOAT, syntax->integer, syntax->real};
    return typer_number(typer, number, syntax->position);
}

static PendingExpr refuse_list(Typer *typer, const Syntax *syntax)
{
    source_fail(typer->source, syntax->position, "expected a value, found a list");
    return typer_stand_in(typer);
}

static PendingExpr (*const rules[])(Typer *, const Syntax *) = {
    [SYNTAX_INTEGER] = type_literal, [SYNTAX_FLOAT] = type_literal,
    [SYNTAX_NAME] = typer_scalar,    [SYNTAX_READ] = type_read,
    [SYNTAX_CALL] = type_call,       [SYNTAX_OPERATOR] = type_operator,
    [SYNTAX_SELECT] = type_select,   [SYNTAX_LIST] = refuse_list,
};

PendingExpr typer_expression(Typer *typer, const Syntax *syntax)
{
    /* The parser has limited the depth, but defs and some params are expanded here. */
    if (typer->depth >= MAX_NESTING || ++typer->nodes > MAX_OPERATIONS)
        source_fail(typer->source, syntax->position,
                    "the workload is too large: the limits are %d operations and values, nested "
                    "%d deep",
                    MAX_OPERATIONS, MAX_NESTING);
    if (typer->source->error.failed)
        return typer_stand_in(typer);
    typer->depth++;
    PendingExpr value = rules[syntax->kind](typer, syntax);
    typer->depth--;
    return typer->source->error.failed ? typer_stand_in(typer) : value;
}
