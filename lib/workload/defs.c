/* A def is typed afresh at each call, and an argument wherever its parameter is used. So both take
 * their types from their neighbours, as they would if they were written out. */
#include "base/text.h"
#include "workload/typer.h"

static int find_parameter(const Statement *def, const char *name)
{
    for (int i = 0; i < def->axes.count; i++)
        if (same_text(def->axes.items[i].name, name))
            return i;
    return -1;
}

const Syntax *expansion_argument(const Expansion **within, const char *name)
{
    const Expansion *expansion = *within;
    int position = expansion ? find_parameter(expansion->def, name) : -1;
    if (position < 0)
        return NULL;
    *within = expansion->caller;
    return expansion->call->operands.items[position];
}

PendingExpr typer_expression_in(Typer *typer, const Expansion *expansion, const Syntax *syntax)
{
    const Expansion *outer = typer->expansion;
    typer->expansion = expansion;
    PendingExpr value = typer_expression(typer, syntax);
    typer->expansion = outer;
    return value;
}

bool typer_has_arguments(Typer *typer, const Syntax *call, int wanted)
{
    if (call->operands.count != wanted)
        source_fail(typer->source, call->position, "`%s` takes %d argument%s, not %d", call->name,
                    wanted, wanted == 1 ? "" : "s", call->operands.count);
    return call->operands.count == wanted;
}

static bool mentions(const Syntax *syntax, const char *name)
{
    bool found = syntax->kind != SYNTAX_CALL && same_text(syntax->name, name);
    for (int i = 0; i < syntax->operands.count && !found; i++)
        found = mentions(syntax->operands.items[i], name);
    return found;
}

PendingExpr typer_expand_call(Typer *typer, const Statement *def, const Syntax *call)
{
    if (!typer_has_arguments(typer, call, def->axes.count))
        return typer_stand_in(typer);
    for (int i = 0; i < def->axes.count; i++) {
        const Syntax *argument = call->operands.items[i];
        if (argument->kind != SYNTAX_NAME && !mentions(def->value, def->axes.items[i].name))
            typer_expression(typer, argument); /* for its errors */
    }
    PendingExpr value =
        typer_expression_in(typer, &(Expansion){def, call, typer->expansion}, def->value);
    Error *error = &typer->source->error;
    if (error->failed && !typer->expansion)
        *error = failure("%.640s\n    in the call of `%s` on line %d", error->message, def->name,
                         call->position.line);
    return value;
}

static void check_names(Typer *typer, const Statement *def, const Syntax *syntax,
                        const Strings *functions)
{
    bool calls = syntax->kind == SYNTAX_CALL;
    if (calls && same_text(syntax->name, def->name))
        source_fail(typer->source, syntax->position,
                    "the def `%s` cannot call itself; a stage may read itself", def->name);
    bool given =
        is_among(syntax->name, functions) ||
        (!calls && (find_parameter(def, syntax->name) >= 0 || same_text(syntax->name, "pi")));
    if ((calls || syntax->kind == SYNTAX_NAME || syntax->kind == SYNTAX_READ) && !given &&
        !typer_find(typer, syntax->name))
        typer_refuse_name(typer, syntax);
    for (int i = 0; i < syntax->operands.count; i++)
        check_names(typer, def, syntax->operands.items[i], functions);
}

void typer_check_def(Typer *typer, const Statement *def)
{
    for (int i = 0; i < def->axes.count; i++) {
        const AxisSyntax *parameter = &def->axes.items[i];
        if (find_parameter(def, parameter->name) < i || same_text(parameter->name, "inf"))
            source_fail(typer->source, parameter->position,
                        "duplicate name `%s`: it cannot be a parameter here", parameter->name);
    }
    Strings functions = function_names(typer->source->arena);
    check_names(typer, def, def->value, &functions);
}
