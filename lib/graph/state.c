/* What a plan keeps between calls. Each tensor of it is a part of a whole that has room for its
 * largest shape, so its elements stay where they are as it grows. */
#include "base/integer.h"
#include "graph/graph.h"

#include <inttypes.h>

static void give_room(Graph *graph, Node *node, Shape largest)
{
    Node *room = arena_copy(graph->arena, node, sizeof *node);
    room->number = graph->numbers++;
    for (int i = 0; i < largest.rank; i++)
        room->shape.at[i] = formula_integer(graph, (int64_t)formula_highest(graph, largest.at[i]));
    node->whole = room;
    node->is_state = room->is_state = true;
}

/* Whether it is a number plus multiples of sizes, none of them below 0. */
static bool is_sum_of_sizes(Formula formula)
{
    if (is_call(formula, "+"))
        return is_sum_of_sizes(formula->operands[0]) && is_sum_of_sizes(formula->operands[1]);
    if (is_call(formula, "*"))
        return !formula->operands[1]->sizes && is_sum_of_sizes(formula->operands[0]) &&
               is_sum_of_sizes(formula->operands[1]);
    return formula->kind == FORMULA_SIZE ||
           (formula->kind == FORMULA_INTEGER && formula->integer >= 0);
}

static Error note_growth(Graph *graph, Formula length, Formula grown)
{
    Formula added = formula_subtract(graph, grown, length);
    if (length->kind != FORMULA_SIZE)
        return failure("the extent that changes must be a run-time size: give -D 'DIM<=N'");
    const GraphSize *size = &graph->sizes.items[length->integer];
    if ((added->sizes & length->sizes) || !is_sum_of_sizes(added))
        return failure("it must gain a fixed number of rows, or a sum of other sizes");
    if (graph->length && (graph->length != length || graph->added != added))
        return failure("an earlier one gains %s rows after %s, and all must grow alike",
                       formula_text(graph, graph->added), formula_text(graph, graph->length));
    if (size->least > 0)
        return failure("it starts empty, but the network needs %s >= %" PRId64, size->label,
                       size->least);
    graph->length = length;
    graph->added = added;
    graph->most_rows = smaller(graph->most_rows, size->bound);
    return formula_highest(graph, added) <= (double)graph->most_rows
               ? success()
               : failure("one call may add %.0f rows, and the bound is %" PRId64,
                         formula_highest(graph, added), graph->most_rows);
}

Error graph_keep(Graph *graph, Node *before, Node *after)
{
    State state = {before, after, -1};
    if (before->type != after->type || before->is_bool != after->is_bool ||
        before->shape.rank != after->shape.rank)
        return failure("they differ in type or in rank");
    for (int i = 0; i < before->shape.rank; i++) {
        if (before->shape.at[i] == after->shape.at[i])
            continue;
        if (state.axis >= 0)
            return failure("they may differ in one dimension only");
        TRY(note_growth(graph, before->shape.at[i], after->shape.at[i]));
        state.axis = i;
    }
    PUSH(graph->arena, graph->states, state);
    for (int i = 0; i < graph->states.count && graph->length; i++) {
        const State *own = &graph->states.items[i];
        for (int d = 0; d < own->before->shape.rank; d++) {
            if (d != own->axis && (own->before->shape.at[d]->sizes & graph->length->sizes))
                return failure("%s has the length %s, and does not grow with it",
                               own->before->label, formula_text(graph, graph->length));
        }
    }
    give_room(graph, before, after->shape);
    give_room(graph, after, after->shape);
    return success();
}

void graph_guard(Graph *graph, const char *label, Shape shape, Formula misfit)
{
    static const int32_t only[1] = {0};
    Formula place = FORMULA(graph, "a ? 1 : 0", misfit);
    for (int i = 0; i < graph->guards.count; i++) {
        if (graph->guards.items[i]->unfused.body->operands[0]->node->unfused.body == place)
            return;
    }
    Node model = {.kind = "guard", .label = label, .type = TYPE_I32, .shape = shape};
    Shape index = {1, {node_read(graph, graph_define(graph, model, (Definition){.body = place}))}};
    Node table = model;
    table.shape = (Shape){1, {formula_integer(graph, 1)}};
    table.elements = only;
    Node *guard = graph_define(
        graph, model,
        (Definition){.body = formula_read(graph, graph_constant(graph, table), index)});
    guard->is_guard = true;
    PUSH(graph->arena, graph->guards, guard);
}
