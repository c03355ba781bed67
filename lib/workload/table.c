/* A table is a stage that chooses among its values by halving. So all that follows treats it as any
 * stage that reads nothing: it folds where its index is known, and is otherwise filled once. */
#include "workload/tree.h"
#include "workload/typer.h"

#include <inttypes.h>
#include <math.h>

enum { LARGEST_TABLE = 4096 };

typedef struct {
    Typer *typer;
    const Tensor *table;
    LIST(Expr *) values;
} Entries;

static int64_t extent_of(const Tensor *table, int dimension)
{
    return table->axes[dimension].extent->integer;
}

static void add_value(Entries *entries, const Syntax *syntax)
{
    Typer *typer = entries->typer;
    const TypeInfo *type = &type_info[entries->table->type];
    PendingExpr value = typer_expression(typer, syntax);
    double real = tree_constant(value.expr);
    if (!tree_is_constant(value.expr))
        source_fail(typer->source, syntax->position, "the values of a table must be constants");
    else if (!type->is_float &&
             (real != floor(real) || real < (double)type->lowest || real > (double)type->highest))
        source_fail(typer->source, syntax->position, "`%s` has %.15g, which %s cannot hold",
                    entries->table->name, real, type->name);
    PUSH(typer->source->arena, entries->values, typer_convert(typer, value, entries->table->type));
}

/* A list holds a list for each step of `dimension`, or else all the values from there on. */
static void add_list(Entries *entries, const Syntax *list, int dimension)
{
    const Tensor *table = entries->table;
    bool nests = dimension + 1 < table->rank && list->operands.count > 0 &&
                 list->operands.items[0]->kind == SYNTAX_LIST;
    int64_t wanted = 1;
    for (int i = dimension; i < (nests ? dimension + 1 : table->rank); i++)
        wanted *= extent_of(table, i);
    if (list->operands.count != wanted)
        source_fail(entries->typer->source, list->position,
                    "the table `%s` needs %" PRId64 " %s here, not %d", table->name, wanted,
                    nests ? "rows" : "values", list->operands.count);
    for (int i = 0; i < list->operands.count; i++) {
        const Syntax *item = list->operands.items[i];
        if (nests && item->kind != SYNTAX_LIST)
            source_fail(entries->typer->source, item->position, "expected a row, in `[` and `]`");
        else if (nests)
            add_list(entries, item, dimension + 1);
        else
            add_value(entries, item);
    }
}

/* Among `count` values, which are those of `dimension` from step `first` on, `run` for each. */
static Expr *choose(const Entries *entries, Expr *const *values, int dimension, int64_t first,
                    int64_t count, int64_t run)
{
    const Tensor *table = entries->table;
    Arena *arena = entries->typer->arena;
    if (count == 1)
        return values[0];
    if (count == run)
        return choose(entries, values, dimension + 1, 0, count,
                      run / extent_of(table, dimension + 1));
    int64_t steps = count / run / 2;
    Expr *axis = tree_node(arena, EXPR_AXIS, TYPE_I64, 0, table->position);
    axis->index = dimension;
    Expr *middle = tree_integer(arena, TYPE_I64, first + steps, table->position);
    Expr *lower = choose(entries, values, dimension, first, steps * run, run);
    Expr *upper = choose(entries, values + (steps * run), dimension, first + steps,
                         count - (steps * run), run);
    return tree_select(arena, tree_apply(arena, OP_LT, TYPE_I64, axis, middle, table->position),
                       lower, upper, table->position);
}

Expr *typer_table(Typer *typer, const Tensor *table, const Syntax *list)
{
    double count = 1;
    for (int i = 0; i < table->rank; i++)
        count *= (double)extent_of(table, i);
    if (count < 1 || count > LARGEST_TABLE)
        source_fail(typer->source, table->position,
                    "a table has a constant shape, and from 1 to %d values; make `%s` a `const`",
                    LARGEST_TABLE, table->name);
    Entries entries = {typer, table, .values = {0}};
    if (!typer->source->error.failed)
        add_list(&entries, list, 0);
    if (typer->source->error.failed)
        return typer_stand_in(typer).expr;
    int values = entries.values.count;
    return choose(&entries, entries.values.items, 0, 0, values,
                  table->rank ? values / extent_of(table, 0) : 1);
}
