/* The pass tie_tables. passes.h has its contract. */
#include "graph/passes.h"

/* The stored constant that it is a view of. */
static Node *root_of(Node *node)
{
    Formula body = node->definition.reducer ? NULL : node->definition.body;
    return body && body->kind == FORMULA_READ ? root_of(body->node) : node;
}

/* Marks the sums that read it or a view of it, and tells whether there are any. */
static bool tie_products(Nodes nodes, Node *root)
{
    bool found = false;
    for (int i = 0; i < nodes.count; i++) {
        Node *sum = nodes.items[i];
        for (int j = 0; j < sum->sources.count && sum->definition.reducer == REDUCE_SUM; j++) {
            if (root_of(sum->sources.items[j]) == root)
                found = sum->is_tied = true;
        }
    }
    return found;
}

/* [panel, step, row, byte of a dot product's group] */
static Node *in_panels(Graph *graph, Node *table, Formula height, Formula group)
{
    Node model = *table;
    model.kind = "panels";
    model.shape = (Shape){4,
                          {FORMULA(graph, "(a + b - 1) / b", table->shape.at[0], height),
                           formula_divide(graph, table->shape.at[1], group), height, group}};
    Shape own = shape_axes(graph, model.shape, 0);
    Shape place = {2,
                   {FORMULA(graph, "a * b + c", own.at[0], height, own.at[2]),
                    FORMULA(graph, "a * b + c", own.at[1], group, own.at[3])}};
    Formula body = FORMULA(graph, "a < b ? c : 0", place.at[0], table->shape.at[0],
                           formula_read(graph, table, place));
    return graph_define(graph, model, (Definition){.body = body});
}

static Formula read_panels(Graph *graph, Formula read, void *nodes)
{
    enum { DOT_GROUP = 4 };
    if (read->kind != FORMULA_READ)
        return NULL;
    Node *table = read->node;
    if (table->role != ROLE_CONST || read->count != 2 || read->operands[0]->is_index ||
        !read->operands[1]->is_index)
        return read;
    Formula height = formula_integer(graph, graph->panel_rows);
    Formula group = formula_integer(graph, type_info[table->type].bytes == 1 ? DOT_GROUP : 1);
    if (table->shape.at[0]->integer < height->integer ||
        table->shape.at[1]->integer % group->integer != 0 ||
        !tie_products(*(Nodes *)nodes, root_of(table)))
        return read;
    Formula row = read->operands[0];
    Formula column = read->operands[1];
    Shape place = {4,
                   {FORMULA(graph, "a < b ? a / c : -1", row, table->shape.at[0], height),
                    formula_divide(graph, column, group), FORMULA(graph, "a % b", row, height),
                    formula_modulo(graph, column, group)}};
    return formula_read(graph, in_panels(graph, table, height, group), place);
}

void tie_tables(Graph *graph)
{
    Nodes old = graph->nodes;
    graph->nodes = (Nodes){0};
    for (int i = 0; i < old.count; i++) {
        Definition *own = &old.items[i]->definition;
        if (old.items[i]->role >= ROLE_LET && !own->reducer)
            own->body = formula_map(graph, own->body, read_panels, &old);
        PUSH(graph->arena, graph->nodes, old.items[i]);
    }
}
