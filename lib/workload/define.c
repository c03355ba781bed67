/* Turns statements into the workload's params, sizes and tensors. */
#include "base/text.h"
#include "workload/tree.h"
#include "workload/typer.h"

#include <inttypes.h>
#include <math.h>

static const char *keep(Typer *typer, const char *name)
{
    return name ? arena_string(typer->arena, name, strlen(name)) : NULL;
}

static bool has_room(Typer *typer, const Statement *statement, int count, int limit,
                     const char *what)
{
    if (count >= limit)
        source_fail(typer->source, statement->position, "too many %s: the limit is %d", what,
                    limit);
    return count < limit;
}

static void refuse_duplicate(Typer *typer, const char *name, Position position, Position first)
{
    source_fail(typer->source, position, "duplicate name `%s`: it is already defined on line %d",
                name, first.line);
}

static void refuse_inf(Typer *typer, const char *name, Position position)
{
    if (same_text(name, "inf"))
        source_fail(typer->source, position, "`inf` is infinity, and cannot name another number");
}

/* The value of a param or a size's bound, unless it follows a size. */
static bool value_of(Typer *typer, const Statement *statement, const Param *define, Param *param)
{
    refuse_inf(typer, statement->name, statement->position);
    typer->strict = !define;
    PendingExpr value = typer_expression(typer, statement->value);
    const Expr *expr = value.expr;
    if (statement->kind == STATEMENT_PARAM)
        typer->fractions[typer->workload->params.count] = define ? NULL : value.fraction;
    if (tree_uses(expr) & USES_DATA)
        source_fail(typer->source, statement->position, "`%s` cannot depend on a tensor",
                    statement->name);
    *param = define ? *define
                    : (Param){.is_float = expr->kind == EXPR_FLOAT,
                              .integer = expr->integer,
                              .real = expr->real};
    param->name = keep(typer, statement->name);
    if (param->is_float && isnan(param->real))
        source_fail(typer->source, statement->position, "`%s` is not a number (NaN)", param->name);
    return define || tree_is_constant(expr);
}

static void define_param(Typer *typer, const Statement *statement, const Param *define)
{
    Param param;
    int count = typer->defined - typer->workload->tensors.count - typer->workload->sizes.count -
                (typer->workload->name != NULL);
    if (has_room(typer, statement, count, MAX_PARAMS, "params and defs") &&
        value_of(typer, statement, define, &param))
        PUSH(typer->arena, typer->workload->params, param);
}

static void define_size(Typer *typer, const Statement *statement, const Param *define)
{
    Param bound;
    Position position = statement->value->position;
    if (!value_of(typer, statement, define, &bound))
        source_fail(typer->source, position, "the bound of `%s` must be a constant", bound.name);
    else if (bound.is_float)
        source_fail(typer->source, position, "float extent: the bound of `%s` is the float %g",
                    bound.name, bound.real);
    else if (bound.integer < 0)
        source_fail(typer->source, position, "negative extent: the bound of `%s` is %" PRId64,
                    bound.name, bound.integer);
    else if (bound.integer >= ELEMENT_LIMIT)
        source_fail(typer->source, position, "size overflow: the bound of `%s` must be below 2^46",
                    bound.name);
    else if (has_room(typer, statement, typer->workload->sizes.count, MAX_SIZES, "sizes"))
        PUSH(typer->arena, typer->workload->sizes, (Size){bound.name, bound.integer});
}

static void check_axis_name(Typer *typer, const Statement *statement, int index)
{
    const AxisSyntax *axis = &statement->axes.items[index];
    refuse_inf(typer, axis->name, axis->position);
    const Statement *known = typer_find(typer, axis->name);
    if (known && known->kind < STATEMENT_TENSOR)
        refuse_duplicate(typer, axis->name, axis->position, known->position);
    for (int i = 0; i < index; i++)
        if (same_text(statement->axes.items[i].name, axis->name))
            refuse_duplicate(typer, axis->name, axis->position, statement->axes.items[i].position);
}

static void check_dimension(Typer *typer, const Statement *statement, const Expr *extent,
                            Position position)
{
    unsigned uses = tree_uses(extent);
    if (uses & USES_DATA)
        source_fail(typer->source, position,
                    "the shape of `%s` reads a tensor: only a reduction's extent may",
                    statement->name);
    else if (uses & USES_FLOATS)
        source_fail(typer->source, position,
                    "float extent: a shape that follows a size must use only integers");
    else if (uses && statement->role == ROLE_CONST)
        source_fail(typer->source, position,
                    "the shape of the constant `%s` cannot use a size, which changes between calls",
                    statement->name);
}

static Axis define_axis(Typer *typer, const Statement *statement, int index)
{
    const AxisSyntax *axis = &statement->axes.items[index];
    if (axis->name)
        check_axis_name(typer, statement, index);
    typer->visible_axes = index < statement->rank ? 0 : index;
    Expr *extent = typer_integer(typer, axis->extent, "extent");
    if (extent->kind == EXPR_INTEGER && extent->integer < 0)
        source_fail(typer->source, axis->extent->position, "negative extent: %s is %" PRId64,
                    axis->extent->kind == SYNTAX_NAME ? axis->extent->name : "this",
                    extent->integer);
    if (index < statement->rank)
        check_dimension(typer, statement, extent, axis->extent->position);
    return (Axis){.name = keep(typer, axis->name), .extent = extent};
}

static double range_end(Typer *typer, const Tensor *tensor, const Syntax *syntax)
{
    const Expr *expr = typer_expression(typer, syntax).expr;
    const TypeInfo *type = &type_info[tensor->type];
    double value = tree_constant(expr);
    if (!tree_is_constant(expr) || !isfinite(value))
        source_fail(typer->source, syntax->position, "the range of `%s` needs finite constants",
                    tensor->name);
    else if (!type->is_float && (value != floor(value) || value < (double)type->lowest ||
                                 value > (double)type->highest))
        source_fail(typer->source, syntax->position,
                    "the range of `%s` has %.15g, which %s cannot hold", tensor->name, value,
                    type->name);
    return value;
}

static void define_range(Typer *typer, const Statement *statement, Tensor *tensor)
{
    tensor->has_range = true;
    tensor->low = range_end(typer, tensor, statement->low);
    tensor->high = range_end(typer, tensor, statement->high);
    if (tensor->low > tensor->high)
        source_fail(typer->source, statement->low->position,
                    "the range of `%s` is empty: %.15g is above %.15g", tensor->name, tensor->low,
                    tensor->high);
}

/* An argmax compares its terms in their own type. */
static Type term_type(Typer *typer, const Statement *statement, PendingExpr value)
{
    const TypeInfo *type = &type_info[statement->type];
    if (type->lowest >= 0)
        source_fail(typer->source, statement->position,
                    "`%s` gives an index, or -1 for no terms, so `%s` needs a signed integer type, "
                    "not %s",
                    reducer_name(statement->reducer), statement->name, type->name);
    return type_only_stores(value.expr->type) ? TYPE_F32 : value.expr->type;
}

static Expr *define_body(Typer *typer, const Statement *statement)
{
    typer->strict = false;
    typer->visible_axes = statement->axes.count;
    PendingExpr value = typer_expression(typer, statement->value);
    if (finds_index(statement->reducer))
        return typer_convert(typer, value, term_type(typer, statement, value));
    Type type = statement->type;
    Type body_type = statement->reducer != REDUCE_NONE && type_only_stores(type) ? TYPE_F32 : type;
    if (value.kind == PENDING_TYPED && value.expr->type != type && value.expr->type != body_type)
        source_fail(typer->source, statement->value->position,
                    "mixed types: `%s` is %s but its value is %s; cast, as in `%s(...)`",
                    statement->name, type_info[type].name, type_info[value.expr->type].name,
                    type_info[type].name);
    return typer_convert(typer, value, body_type);
}

static void define_strides(Typer *typer, const Statement *statement, Tensor *tensor)
{
    const Syntax *list = statement->strides;
    if (tensor->role != ROLE_INPUT && tensor->role != ROLE_OUTPUT)
        source_fail(typer->source, list->position,
                    "only an input or output has strides: kiln lays out `%s` itself", tensor->name);
    else if (list->operands.count != tensor->rank)
        source_fail(typer->source, list->position, "wrong rank: `%s` needs %d strides, not %d",
                    tensor->name, tensor->rank, list->operands.count);
    for (int i = 0; i < tensor->rank && !typer->source->error.failed; i++) {
        tensor->strides[i] = typer_integer(typer, list->operands.items[i], "stride");
        if (tree_uses(tensor->strides[i]) & (USES_DATA | USES_FLOATS))
            source_fail(typer->source, list->operands.items[i]->position,
                        "a stride is made of integers, params and sizes alone");
    }
}

/* Declares a tensor, so that it can be read. */
static void declare_tensor(Typer *typer, const Statement *statement)
{
    if (!has_room(typer, statement, typer->workload->tensors.count, MAX_TENSORS,
                  "tensors (inputs, constants and stages)"))
        return;
    Tensor tensor = {
        .name = keep(typer, statement->name),
        .role = statement->role,
        .type = statement->type,
        .rank = statement->rank,
        .reduce_rank = statement->axes.count - statement->rank,
        .reducer = statement->reducer,
        .over = statement->over ? workload_tensor(typer->workload, statement->over->name) : -1,
        .group = statement->group,
        .position = statement->position,
    };
    typer->strict = true;
    for (int i = 0; i < statement->rank; i++)
        tensor.axes[i] = define_axis(typer, statement, i);
    if (statement->strides)
        define_strides(typer, statement, &tensor);
    if (statement->low)
        define_range(typer, statement, &tensor);
    if (statement->over && tensor.over < 0)
        source_fail(typer->source, statement->over->position,
                    "unknown name `%s`: `over` needs an input that is defined before `%s`",
                    statement->over->name, tensor.name);
    PUSH(typer->arena, typer->workload->tensors, tensor);
}

/* The stages of a group are all declared before the first is defined. */
static void declare_with_group(Typer *typer, const Statement *first)
{
    const Statement *all = typer->tree->statements.items;
    int defined = typer->defined;
    do {
        declare_tensor(typer, &all[typer->defined]);
        typer->defined++;
    } while (typer->defined < typer->tree->statements.count && first->group &&
             all[typer->defined].group == first->group);
    typer->defined = defined;
}

static void define_tensor(Typer *typer, const Statement *statement)
{
    if (workload_tensor(typer->workload, statement->name) < 0)
        declare_with_group(typer, statement);
    if (typer->source->error.failed || !statement->value)
        return;
    Tensor *tensor =
        &typer->workload->tensors.items[workload_tensor(typer->workload, statement->name)];
    typer->strict = true;
    for (int i = statement->rank; i < statement->axes.count; i++)
        tensor->axes[i] = define_axis(typer, statement, i);
    tensor->body = statement->value->kind == SYNTAX_LIST
                       ? typer_table(typer, tensor, statement->value)
                       : define_body(typer, statement);
    typer->visible_axes = 0;
}

static void define_statement(Typer *typer, const Statement *statement, const Param *define)
{
    if (statement->kind == STATEMENT_KERNEL) {
        if (typer->workload->name)
            source_fail(typer->source, statement->position,
                        "a second `kernel` line: a file holds one kernel");
        typer->workload->name = keep(typer, statement->name);
        return;
    }
    const Statement *known = typer_find(typer, statement->name);
    if (known)
        refuse_duplicate(typer, statement->name, statement->position, known->position);
    else if (statement->kind == STATEMENT_PARAM)
        define_param(typer, statement, define);
    else if (statement->kind == STATEMENT_SIZE)
        define_size(typer, statement, define);
    else if (statement->kind == STATEMENT_DEF)
        typer_check_def(typer, statement);
    else
        define_tensor(typer, statement);
}

void typer_define_all(Typer *typer, const Param *defines, int define_count)
{
    const SyntaxTree *tree = typer->tree;
    bool has_output = false;
    for (; typer->defined < tree->statements.count && !typer->source->error.failed;
         typer->defined++) {
        const Statement *statement = &tree->statements.items[typer->defined];
        const Param *define = NULL;
        for (int i = 0; i < define_count; i++)
            if (same_text(defines[i].name, statement->name))
                define = &defines[i];
        define_statement(typer, statement, define);
        has_output |= statement->kind == STATEMENT_TENSOR && statement->role == ROLE_OUTPUT;
    }
    if (!has_output)
        source_fail(typer->source, tree->end, "no output: %s",
                    tree->statements.count ? "a workload needs at least one `output` tensor"
                                           : "the workload is empty");
}
