/* Params, sizes, defs and tensors share one set of names. An axis is known only in its definition.
 */
#include "base/text.h"
#include "workload/tree.h"
#include "workload/typer.h"

#include <ctype.h>
#include <math.h>

static const Statement *find_among(const Typer *typer, const char *name, int count)
{
    for (int i = 0; i < count; i++) {
        const Statement *statement = &typer->tree->statements.items[i];
        if (statement->kind != STATEMENT_KERNEL && same_text(statement->name, name))
            return statement;
    }
    return NULL;
}

const Statement *typer_find(const Typer *typer, const char *name)
{
    const Expansion *within = typer->expansion;
    return find_among(typer, name,
                      within ? (int)(within->def - typer->tree->statements.items) : typer->defined);
}

static const Statement *current(const Typer *typer)
{
    return &typer->tree->statements.items[typer->defined];
}

static int find_axis(const Typer *typer, const char *name)
{
    for (int i = 0; i < current(typer)->axes.count && !typer->expansion; i++) {
        const char *axis = current(typer)->axes.items[i].name;
        if (axis && same_text(axis, name))
            return i;
    }
    return -1;
}

Strings function_names(Arena *arena)
{
    static const char *const derived[] = {"clamp", "ceil", "bitcast"};
    Strings names = {0};
    for (int i = 0; i < OP_COUNT; i++)
        if (isalpha((unsigned char)*op_name((Op)i))) /* a function, not an operator */
            PUSH(arena, names, op_name((Op)i));
    for (int i = 0; i < TYPE_COUNT; i++)
        PUSH(arena, names, type_info[i].name);
    for (int i = 0; i < COUNT(derived); i++)
        PUSH(arena, names, derived[i]);
    return names;
}

static Strings names_that_fit(const Typer *typer, const Syntax *use)
{
    static const SyntaxKind uses[] = {[STATEMENT_PARAM] = SYNTAX_NAME,
                                      [STATEMENT_SIZE] = SYNTAX_NAME,
                                      [STATEMENT_TENSOR] = SYNTAX_READ,
                                      [STATEMENT_DEF] = SYNTAX_CALL};
    Arena *arena = typer->source->arena;
    Strings names = use->kind == SYNTAX_CALL ? function_names(arena) : (Strings){0};
    for (int i = 0; use->kind == SYNTAX_NAME && i < typer->visible_axes; i++)
        PUSH(arena, names, current(typer)->axes.items[i].name);
    for (int i = 0; i < typer->defined; i++) {
        const Statement *statement = &typer->tree->statements.items[i];
        if (statement->kind != STATEMENT_KERNEL && uses[statement->kind] == use->kind)
            PUSH(arena, names, statement->name);
    }
    return names;
}

static const char *misuse(const Typer *typer, const Syntax *use)
{
    Arena *arena = typer->source->arena;
    const char *name = use->name;
    const Statement *known = typer_find(typer, name);
    const Statement *later = find_among(typer, name, typer->tree->statements.count);
    bool is_axis = find_axis(typer, name) >= 0;
    if (is_axis && use->kind == SYNTAX_NAME)
        return arena_format(arena,
                            "use before definition: the axis `%s` is not known here; only a "
                            "reduction's extent may use axes, and only earlier ones",
                            name);
    if (known && known->kind == STATEMENT_TENSOR)
        return arena_format(arena, "`%s` is a tensor: read it as `%s[%s]`", name, name,
                            known->rank ? "..." : "");
    if (known && known->kind == STATEMENT_DEF)
        return arena_format(arena, "`%s` is a def: call it as `%s(...)`", name, name);
    if (known || is_axis)
        return arena_format(arena, "`%s` is a number, not a %s", name,
                            use->kind == SYNTAX_READ ? "tensor" : "function");
    if (later == current(typer))
        return arena_format(arena, "use before definition: `%s` is used in its own definition",
                            name);
    if (later)
        return arena_format(arena, "use before definition: `%s` is defined later, on line %d%s",
                            name, later->position.line,
                            later->role >= ROLE_LET && current(typer)->role >= ROLE_LET
                                ? "; stages that read one another go in `recur { ... }`"
                                : "");
    Strings names = names_that_fit(typer, use);
    return arena_format(arena, "unknown name `%s`%s%s", name,
                        use->kind == SYNTAX_CALL ? ": there is no such function" : "",
                        source_suggestion(arena, name, &names));
}

PendingExpr typer_refuse_name(Typer *typer, const Syntax *use)
{
    source_fail(typer->source, use->position, "%s", misuse(typer, use));
    return typer_stand_in(typer);
}

static PendingExpr variable(Typer *typer, ExprKind kind, int index, Position position)
{
    Expr *expr = tree_node(typer->arena, kind, TYPE_I64, 0, position);
    expr->index = index;
    return (PendingExpr){expr, .kind = PENDING_INDEX};
}

/* A param that follows a size has no value, and stands for its definition. */
static PendingExpr expand(Typer *typer, const Statement *param)
{
    int visible_axes = typer->visible_axes;
    typer->visible_axes = 0;
    PendingExpr value = typer_expression_in(typer, NULL, param->value);
    typer->visible_axes = visible_axes;
    return value;
}

PendingExpr typer_scalar(Typer *typer, const Syntax *name)
{
    const Expansion *within = typer->expansion;
    const Syntax *argument = expansion_argument(&within, name->name);
    if (argument)
        return typer_expression_in(typer, within, argument);
    int axis = find_axis(typer, name->name);
    if (axis >= 0 && axis < typer->visible_axes)
        return variable(typer, EXPR_AXIS, axis, name->position);
    const Statement *known = typer_find(typer, name->name);
    if (!known && axis < 0 && same_text(name->name, "pi"))
        return typer_number(typer, (Param){.is_float = true, .real = M_PI}, name->position);
    if (!known || known->kind >= STATEMENT_TENSOR)
        return typer_refuse_name(typer, name);
    if (known->kind == STATEMENT_SIZE)
        return variable(typer, EXPR_SIZE, workload_size(typer->workload, name->name),
                        name->position);
    int index = workload_param(typer->workload, name->name);
    if (index < 0)
        return expand(typer, known);
    PendingExpr value = typer_number(typer, typer->workload->params.items[index], name->position);
    value.fraction = typer->fractions[index];
    return value;
}
