/* From syntax to the typed tree: define.c takes the statements, names.c resolves names,
 * typing.c types and folds expressions, defs.c expands defs, and table.c writes tables out. */
#pragma once

#include "workload/syntax.h"

typedef enum {
    PENDING_INTEGER, /* from integer literals, params and comparisons; i64 so far */
    PENDING_FLOAT,   /* a float that no tensor or cast has given a type; f64 so far */
    PENDING_INDEX,   /* from an axis or size: i64, but it converts without a cast */
    PENDING_TYPED,   /* from a tensor or a cast */
} PendingKind;

/* An expression while it is being typed, when it may still be waiting for a neighbour's type. */
typedef struct {
    Expr *expr;
    PendingKind kind;
    const Syntax *fraction; /* a division of integers within it, which was surely meant as floats */
} PendingExpr;

/* A call of a def whose body is being typed. */
typedef struct Expansion {
    const Statement *def;
    const Syntax *call;
    const struct Expansion *caller; /* in which the arguments are written, or NULL */
} Expansion;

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
    const Expansion *expansion;
    const Syntax *fractions[MAX_PARAMS]; /* of each param's value */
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

/* The statement that defined a name before the current one, or before the def being expanded; or
 * NULL. */
const Statement *typer_find(const Typer *typer, const char *name);

/* An axis, size or param. */
PendingExpr typer_scalar(Typer *typer, const Syntax *name);

/* The argument that a name stands for, or NULL. `*within` goes from the name's expansion to the
 * argument's. */
const Syntax *expansion_argument(const Expansion **within, const char *name);
PendingExpr typer_expression_in(Typer *typer, const Expansion *expansion, const Syntax *syntax);
PendingExpr typer_expand_call(Typer *typer, const Statement *def, const Syntax *call);
/* Refuses a def whose body has a name that no call could resolve. */
void typer_check_def(Typer *typer, const Statement *def);
/* Refuses a call that has another number of arguments. */
bool typer_has_arguments(Typer *typer, const Syntax *call, int wanted);
/* Those of the language, types included. */
Strings function_names(Arena *arena);

/* The body of a table whose axes are defined: a choice among its values. */
Expr *typer_table(Typer *typer, const Tensor *table, const Syntax *list);

/* Says why a name cannot be used as it is. */
PendingExpr typer_refuse_name(Typer *typer, const Syntax *use);

/* Gives the value a type, and uses it up. A subtree that had no type is computed in the new one
 * where the result is the same, since 64-bit lanes would halve a vector's speed. */
Expr *pending_as(Arena *arena, PendingExpr value, Type type);
/* The same where no cast is written, which is when a fraction that was rounded away is a mistake.
 */
Expr *typer_convert(Typer *typer, PendingExpr value, Type type);
