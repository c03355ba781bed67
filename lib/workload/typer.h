/* From syntax to the typed tree: define.c takes the statements, names.c resolves names, and
 * typing.c types and folds expressions. */
#pragma once

#include "workload/pending.h"
#include "workload/syntax.h"

typedef struct {
    Source *source;
    Arena *arena; /* the workload's */
    const SyntaxTree *tree;
    Workload *workload;
    int defined; /* how many statements are done; the next is being typed */
    int visible_axes;
    /* In params and extents, constants that divide by zero or overflow are mistakes. */
    bool strict;
    int depth, nodes;
} Typer;

/* Fills the workload's params, sizes and tensors, all but the axes' bounds. */
void typer_define_all(Typer *typer, const Param *defines, int define_count);

PendingExpr typer_expression(Typer *typer, const Syntax *syntax);

/* An index or extent, as `what` says, in i64. */
Expr *typer_integer(Typer *typer, const Syntax *syntax, const char *what);

/* The value of a literal or a param, which has no type yet. */
PendingExpr typer_number(Typer *typer, Param number, Position position);

/* What stands for a value after an error. */
PendingExpr typer_stand_in(Typer *typer);

/* The statement that defined a name before the current one, or NULL. */
const Statement *typer_find(const Typer *typer, const char *name);

/* An axis, size or param. */
PendingExpr typer_scalar(Typer *typer, const Syntax *name);

/* Says why a name cannot be used as it is. */
PendingExpr typer_refuse_name(Typer *typer, const Syntax *use);

/* The operation that is called by this name. */
bool op_from_function(const char *name, Op *op);
