#include "graph/graph.h"

#include "base/integer.h"

#include <ctype.h>
#include <math.h>

/* A constant with more terms than this is not worked out unless it is needed. */
enum { CHEAP_WORK = 1 << 16 };

Graph *graph_new(Arena *arena)
{
    Graph *graph = NEW(arena, Graph);
    graph->arena = graph->ir.arena = arena;
    graph->most_rows = INT64_MAX;
    return graph;
}

/* Axes are small letters, and tensors' names end in digits. */
static bool is_taken(const Graph *graph, const char *name)
{
    size_t length = strlen(name);
    bool taken = isdigit((unsigned char)name[length - 1]) ||
                 (length == 1 && islower((unsigned char)*name)) || same_text(name, "inf") ||
                 same_text(name, "over") || same_text(name, "clamp") || same_text(name, "ceil");
    for (int op = 0; op < OP_COUNT; op++)
        taken = taken || same_text(name, op_name((Op)op));
    for (int i = 0; i < graph->sizes.count; i++)
        taken = taken || same_text(name, graph->sizes.items[i].name);
    return taken;
}

Formula graph_add_size(Graph *graph, const char *label, int64_t bound)
{
    char *name =
        arena_format(graph->arena, "%s%.40s", isalpha((unsigned char)*label) ? "" : "N_", label);
    for (char *letter = name; *letter; letter++)
        *letter = isalnum((unsigned char)*letter) ? *letter : '_';
    while (is_taken(graph, name))
        name = arena_format(graph->arena, "%s_", name);
    GraphSize size = {label, name, graph->first_least[graph->sizes.count], bound};
    PUSH(graph->arena, graph->sizes, size);
    return formula_size(graph, graph->sizes.count - 1);
}

static Formula refold(Graph *graph, Formula formula)
{
    if (formula->kind != FORMULA_CALL)
        return formula;
    Formula operands[3] = {0};
    for (int i = 0; i < formula->count; i++)
        operands[i] = refold(graph, formula->operands[i]);
    return formula_call(graph, formula->name, operands, formula->count);
}

/* That `index` is at least `least`, or else that it folds to what `equal` does. */
typedef struct {
    Formula index;
    int64_t least;
    Formula equal;
    GraphSize before[MAX_SIZES];
} Demand;

static bool holds_from(Graph *graph, const Demand *demand, unsigned sizes, int64_t value)
{
    for (int i = 0; i < graph->sizes.count; i++) {
        if (sizes >> i & 1)
            graph->sizes.items[i].least =
                smaller(larger(demand->before[i].least, value), demand->before[i].bound);
    }
    return demand->equal ? refold(graph, demand->index) == refold(graph, demand->equal)
                         : formula_at_least(graph, demand->index, demand->least);
}

/* Gives those sizes the lowest least value that meets it. `holds` is one that does. */
static void lower_sizes(Graph *graph, const Demand *demand, unsigned sizes, int64_t holds)
{
    for (int64_t fails = -1; holds - fails > 1;) {
        int64_t middle = (fails + holds) / 2;
        *(holds_from(graph, demand, sizes, middle) ? &holds : &fails) = middle;
    }
    holds_from(graph, demand, sizes, holds);
}

/* The sizes rise together, and then each falls back as far as it can. The later ones go first,
 * since a decoder lists its new tokens before its cache, which may be empty. */
static bool meet(Graph *graph, Demand demand)
{
    unsigned sizes = demand.index->sizes | (demand.equal ? demand.equal->sizes : 0);
    for (int i = 0; i < graph->sizes.count; i++)
        demand.before[i] = graph->sizes.items[i];
    if (holds_from(graph, &demand, sizes, 0))
        return true;
    if (!holds_from(graph, &demand, sizes, ELEMENT_LIMIT))
        return holds_from(graph, &demand, sizes, 0);
    lower_sizes(graph, &demand, sizes, ELEMENT_LIMIT);
    for (int i = graph->sizes.count - 1; i >= 0; i--)
        lower_sizes(graph, &demand, sizes & 1U << i, graph->sizes.items[i].least);
    return true;
}

bool graph_require(Graph *graph, Formula index, int64_t least)
{
    return meet(graph, (Demand){index, .least = least});
}

void graph_equate(Graph *graph, Formula left, Formula right)
{
    meet(graph, (Demand){left, .equal = right});
}

Shape shape_axes(Graph *graph, Shape shape, int first)
{
    for (int i = 0; i < shape.rank; i++)
        shape.at[i] = formula_axis(graph, first + i, shape.at[i]);
    return shape;
}

Formula node_read(Graph *graph, Node *node)
{
    return formula_read(graph, node, shape_axes(graph, node->shape, 0));
}

Formula shape_elements(Graph *graph, Shape shape)
{
    Formula product = formula_integer(graph, 1);
    for (int i = 0; i < shape.rank; i++)
        product = formula_multiply(graph, product, shape.at[i]);
    return product;
}

bool shapes_equal(Shape left, Shape right)
{
    bool equal = left.rank == right.rank;
    for (int i = 0; i < left.rank && equal; i++)
        equal = left.at[i] == right.at[i];
    return equal;
}

int64_t node_bytes(Graph *graph, const Node *node, const int64_t *sizes)
{
    int64_t bytes = type_info[node->type].bytes;
    for (int i = 0; i < node->shape.rank; i++) {
        Formula extent = node->shape.at[i];
        bytes *=
            (int64_t)formula_highest(graph, sizes ? formula_sized(graph, extent, sizes) : extent);
    }
    return bytes;
}

static Node *add_node(Graph *graph, const Node *model, Role role)
{
    Node *node = NEW(graph->arena, Node);
    *node = (Node){graph->numbers++,     model->kind,         .label = model->label,
                   .role = role,         .type = model->type, .is_bool = model->is_bool,
                   .shape = model->shape};
    node->name = arena_format(graph->arena, "%s%d", node->kind, node->number);
    for (int i = 0; i < MAX_RANK; i++)
        node->order[i] = i;
    PUSH(graph->arena, graph->nodes, node);
    return node;
}

Node *graph_input(Graph *graph, const char *name, Node model)
{
    Node *node = add_node(graph, &model, ROLE_INPUT);
    PUSH(graph->arena, graph->inputs, (Port){name, node});
    return node;
}

Node *graph_constant(Graph *graph, Node model)
{
    Node *node = add_node(graph, &model, ROLE_CONST);
    node->elements = model.elements;
    node->file = model.file;
    node->file_offset = model.file_offset;
    find_known_elements(graph, node);
    node->is_learned = !node->known && node->shape.rank > 0;
    return node;
}

/* An axis of one step is no axis, and a reduction without axes is its one term. */
static Definition drop_single_steps(Graph *graph, Definition definition)
{
    Shape over = {0};
    Formula values[GRAPH_AXES] = {0};
    for (int i = 0; i < definition.over.rank; i++) {
        Formula extent = definition.over.at[i];
        values[FIRST_REDUCED + i] = formula_axis(graph, FIRST_REDUCED + over.rank, extent);
        if (!is_integer(extent, 1))
            over.at[over.rank++] = extent;
    }
    if (over.rank == 0 && finds_index(definition.reducer))
        return (Definition){.body = formula_integer(graph, 0)};
    if (over.rank < definition.over.rank)
        definition.body = formula_bind(graph, definition.body, values);
    return (Definition){over.rank > 0 ? definition.reducer : REDUCE_NONE, over, definition.body};
}

Node *graph_define(Graph *graph, Node model, Definition definition)
{
    Formula elements = shape_elements(graph, model.shape);
    if (is_integer(elements, 0))
        definition = (Definition){.body = formula_integer(graph, 0)};
    definition = drop_single_steps(graph, definition);
    Formula terms = formula_multiply(graph, elements, shape_elements(graph, definition.over));
    Node *node =
        add_node(graph, &model, terms->sizes || definition.body->sizes ? ROLE_LET : ROLE_CONST);
    node->definition = node->unfused = definition;
    node->work = formula_highest(graph, terms);
    Formulas reads = formula_reads(graph->arena, definition.body);
    for (int i = 0; i < reads.count; i++) {
        const Node *source = reads.items[i]->node;
        node->role = source->role == ROLE_CONST ? node->role : ROLE_LET;
        node->work = fmax(node->work, source->work);
        node->is_learned |= source->is_learned || node->work > CHEAP_WORK;
    }
    find_known_elements(graph, node);
    return node;
}

Formula graph_set_apart(Graph *graph, const Node *reader, const char *kind, Type type,
                        Formula formula)
{
    Formula axes[GRAPH_AXES] = {0};
    Formula own[GRAPH_AXES] = {0};
    Node model = {.kind = kind, .label = reader->label, .type = type};
    Shape indices = {0};
    formula_axes(formula, axes);
    for (int axis = 0; axis < GRAPH_AXES; axis++) {
        if (!axes[axis])
            continue;
        if (indices.rank == MAX_RANK)
            return formula;
        own[axis] = formula_axis(graph, indices.rank, axes[axis]->operands[0]);
        model.shape.at[model.shape.rank++] = axes[axis]->operands[0];
        indices.at[indices.rank++] = axes[axis];
    }
    Node *node =
        graph_define(graph, model, (Definition){.body = formula_bind(graph, formula, own)});
    node->altered = true;
    return formula_read(graph, node, indices);
}

void graph_output(Graph *graph, const char *name, Node *node)
{
    if (node->role != ROLE_LET) {
        Node model = *node;
        model.kind = "copy";
        node = graph_define(graph, model, (Definition){.body = node_read(graph, node)});
    }
    node->role = ROLE_OUTPUT;
    PUSH(graph->arena, graph->outputs, (Port){name, node});
}

static Nodes sources_read(Graph *graph, const Node *node)
{
    if (node->parts.count > 0 || node->role == ROLE_CONST)
        return node->parts;
    Nodes sources = {0};
    Formulas reads = formula_reads(graph->arena, node->definition.body);
    for (int i = 0; i < reads.count; i++) {
        if (!HOLDS(sources, reads.items[i]->node))
            PUSH(graph->arena, sources, reads.items[i]->node);
    }
    return sources;
}

void graph_prune(Graph *graph)
{
    SCOPED_ARENA(scratch);
    bool *needed = NEW_ARRAY(&scratch, bool, graph->numbers);
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        Node *node = graph->nodes.items[i];
        needed[node->number] |=
            node->role == ROLE_OUTPUT || node->role == ROLE_INPUT || node->is_guard;
        node->readers.count = 0;
        node->sources = needed[node->number] ? sources_read(graph, node) : (Nodes){0};
        for (int j = 0; j < node->sources.count; j++)
            needed[node->sources.items[j]->number] = true;
    }
    int kept = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        for (int j = 0; j < node->sources.count; j++)
            PUSH(graph->arena, node->sources.items[j]->readers, node);
        node->position = kept;
        graph->nodes.items[kept] = node;
        kept += needed[node->number];
    }
    graph->nodes.count = kept;
}

void graph_rewrite(Graph *graph, NodeVisitor *visit)
{
    Nodes old = graph->nodes;
    graph->nodes = (Nodes){0};
    for (int i = 0; i < old.count; i++) {
        visit(graph, old.items[i]);
        PUSH(graph->arena, graph->nodes, old.items[i]);
    }
}
