#include "graph/excerpt.h"

#include "graph/access.h"

#include <inttypes.h>
#include <math.h>

/* A node of the workload. Its dimensions are those of memory, without any of extent 1. */
typedef struct {
    Node *node, *origin;
    View view;
    double choices; /* if it is read as an index, the least extent that it picks from; else 0 */
} Local;

typedef struct {
    Graph *graph;
    const int64_t *sizes;
    bool unfused;
    int merged; /* so many leading dimensions of each member are one */
    LIST(Local) operands, stages;
    int divisions;
    bool misfit; /* the members do not have those dimensions in common */
} Writing;

static Formula sized(const Writing *writing, Formula formula)
{
    return formula_sized(writing->graph, formula, writing->sizes);
}

static Shape sized_shape(const Writing *writing, Shape shape)
{
    for (int i = 0; i < shape.rank; i++)
        shape.at[i] = sized(writing, shape.at[i]);
    return shape;
}

static View view_in(const Writing *writing, Node *node, Shape indices)
{
    Node at_sizes = {.shape = sized_shape(writing, node->shape)};
    Node whole = *storage_of(node);
    whole.shape = sized_shape(writing, whole.shape);
    memcpy(at_sizes.order, node->order, sizeof node->order);
    at_sizes.whole = &whole;
    return view_of(writing->graph, &at_sizes, indices, writing->unfused);
}

/* A member's dimensions in the order of memory, the first ones merged. */
static Shape local_dimensions(const Writing *writing, const Node *node, Shape indices,
                              Shape *extents)
{
    Graph *graph = writing->graph;
    Shape local = {0};
    *extents = local;
    for (int i = 0, seen = 0; i < indices.rank; i++) {
        int dimension = writing->unfused ? i : node->order[i];
        Formula extent = sized(writing, node->shape.at[dimension]);
        Formula index = indices.at[dimension];
        if (is_integer(extent, 1))
            continue;
        seen++;
        if (seen > 1 && seen <= writing->merged) {
            local.at[0] = formula_add(graph, formula_multiply(graph, local.at[0], extent), index);
            extents->at[0] = formula_multiply(graph, extents->at[0], extent);
        } else {
            local.at[local.rank++] = index;
            extents->at[extents->rank++] = extent;
        }
    }
    return local;
}

static Node *new_local(const Writing *writing, const Node *origin, Role role, Shape shape,
                       const char *word, int number)
{
    Node *node = NEW(writing->graph->arena, Node);
    *node = (Node){.name = arena_format(writing->graph->arena, "%s%d", word, number),
                   .role = role,
                   .type = origin->type,
                   .shape = shape};
    return node;
}

static Node *operand_for(Writing *writing, Node *origin, const View *view)
{
    Role role = origin->role == ROLE_CONST ? ROLE_CONST : ROLE_INPUT;
    int alike = 0;
    for (int i = 0; i < writing->operands.count; i++) {
        const Local *known = &writing->operands.items[i];
        if (known->origin == origin && shapes_equal(known->view.extents, view->extents) &&
            shapes_equal(known->view.strides, view->strides))
            return known->node;
        alike += known->node->role == role;
    }
    Node *node =
        new_local(writing, origin, role, view->extents, role == ROLE_CONST ? "W" : "X", alike + 1);
    PUSH(writing->graph->arena, writing->operands, (Local){node, origin, *view, 0});
    return node;
}

static void note_choices(Writing *writing, Formula index, Formula extent)
{
    if (is_call(index, "%") && index->operands[1] == extent) /* any value will do */
        return;
    Formulas reads = formula_reads(writing->graph->arena, index);
    double choices = fmax(formula_lowest(writing->graph, extent), 1);
    for (int i = 0; i < writing->operands.count; i++) {
        Local *operand = &writing->operands.items[i];
        for (int j = 0; j < reads.count; j++) {
            if (reads.items[j]->node == operand->node)
                operand->choices = operand->choices ? fmin(operand->choices, choices) : choices;
        }
    }
}

/* A division by a size is in bounds, but the language cannot prove that. */
static Formula guard_read(Graph *graph, Formula read)
{
    Formula guarded = read;
    for (int d = 0; d < read->count; d++) {
        Formula index = read->operands[d];
        Formula extent = read->node->shape.at[d];
        if (!index->sizes || !extent->sizes || !index->is_index || formula_is_affine(graph, index))
            continue;
        Formula within = formula_unfolded(
            graph, "&&", formula_unfolded(graph, ">=", index, formula_integer(graph, 0), false),
            formula_unfolded(graph, "<", index, extent, false), false);
        guarded = FORMULA(graph, "a ? b : 0", within, guarded);
    }
    return guarded;
}

static Formula read_locally(Graph *graph, Formula formula, void *context)
{
    Writing *writing = context;
    if (formula->kind != FORMULA_READ)
        return NULL;
    Node *origin = formula->node;
    Shape indices = indices_of(formula_map_operands(graph, formula, read_locally, writing));
    for (int i = 0; i < writing->stages.count; i++) {
        Shape extents;
        if (writing->stages.items[i].origin == origin)
            return formula_read(graph, writing->stages.items[i].node,
                                local_dimensions(writing, origin, indices, &extents));
    }
    View view = view_in(writing, origin, indices);
    /* A constant has no strides, and no shape that follows a size. */
    if (origin->role == ROLE_CONST &&
        (!view_is_dense(graph, &view) || shape_elements(graph, view.extents)->sizes))
        view = (View){origin->shape, strides_of(graph, origin, true), indices};
    for (int d = 0; d < view.indices.rank; d++)
        note_choices(writing, view.indices.at[d], view.extents.at[d]);
    return guard_read(graph,
                      formula_read(graph, operand_for(writing, origin, &view), view.indices));
}

/* Each dimension of a member, in terms of the local axes. */
static Shape member_indices(Writing *writing, const Node *member, Shape axes)
{
    Graph *graph = writing->graph;
    Shape indices = sized_shape(writing, member->shape);
    int left = __builtin_popcount(long_axes(indices));
    int place = axes.rank - 1;
    writing->misfit |= writing->merged > 1 && left < writing->merged;
    Formula rest = axes.at[0];
    for (int i = indices.rank - 1; i >= 0; i--) {
        Formula *index = &indices.at[writing->unfused ? i : member->order[i]];
        Formula extent = *index;
        if (is_integer(extent, 1)) {
            *index = formula_integer(graph, 0);
        } else if (left-- > writing->merged && place > 0) {
            *index = axes.at[place--];
        } else {
            *index = left > 0 ? formula_modulo(graph, rest, extent) : rest;
            rest = left > 0 ? formula_divide(graph, rest, extent) : rest;
        }
    }
    return indices;
}

static void add_stage(Writing *writing, Node *member, Role role)
{
    Graph *graph = writing->graph;
    Shape extents;
    local_dimensions(writing, member, shape_axes(graph, sized_shape(writing, member->shape), 0),
                     &extents);
    Shape indices = member_indices(writing, member, shape_axes(graph, extents, 0));
    int alike = 0;
    for (int i = 0; i < writing->stages.count; i++)
        alike += same_text(writing->stages.items[i].origin->kind, member->kind);
    Node *node = new_local(writing, member, role, extents, member->kind, alike + 1);
    Definition *own = &node->definition;
    *own = writing->unfused ? member->unfused : member->definition;
    own->over = sized_shape(writing, own->over);
    own->body = formula_map(graph, formula_at(graph, sized(writing, own->body), indices),
                            read_locally, writing);
    View view = view_in(writing, member, indices);
    writing->divisions += formula_divisions(own->body);
    writing->misfit |= role == ROLE_OUTPUT && !shapes_equal(view.extents, extents);
    PUSH(graph->arena, writing->stages, (Local){node, member, view, 0});
}

static Writing write_members(Writing writing, Nodes members, int merged)
{
    writing.merged = merged;
    for (int i = 0; i < members.count; i++)
        add_stage(&writing, members.items[i], i == members.count - 1 ? ROLE_OUTPUT : ROLE_LET);
    return writing;
}

static unsigned write_local(Text *text, Graph *graph, const Local *local)
{
    const Node *node = local->node;
    bool strided = node->role != ROLE_LET && !view_is_dense(graph, &local->view);
    text_add(text, "%s", node_text(graph, node, strided ? &local->view.strides : NULL));
    if (local->choices || (local->origin->is_bool && node->role < ROLE_LET))
        text_add(text, " in [0, %.0f]",
                 fmin(local->origin->is_bool ? 1 : local->choices - 1,
                      (double)type_info[node->type].highest));
    text_add(text, "\n");
    unsigned sizes = node->definition.body ? node->definition.body->sizes : 0;
    for (int i = 0; i < MAX_RANK; i++) {
        sizes |= i < node->shape.rank ? node->shape.at[i]->sizes : 0;
        sizes |= i < node->definition.over.rank ? node->definition.over.at[i]->sizes : 0;
        sizes |= strided && i < node->shape.rank ? local->view.strides.at[i]->sizes : 0;
    }
    return sizes;
}

static void write_size(Text *text, const GraphSize *size)
{
    if (size->least == 0)
        text_add(text, "size %s <= %" PRId64 "\n", size->name, size->bound);
    else
        text_add(text,
                 "size %1$s_less_%2$" PRId64 " <= %3$" PRId64 "\n"
                 "param %1$s = %1$s_less_%2$" PRId64 " + %2$" PRId64 "\n",
                 size->name, size->least, size->bound - size->least);
}

/* Leading dimensions that nothing tells apart are one: a longer axis is easier to tile. */
GraphExcerpt graph_excerpt(Graph *graph, Nodes members, const int64_t *sizes, bool unfused)
{
    const Writing empty = {graph, sizes, .unfused = unfused};
    Writing writing = write_members(empty, members, 1);
    int rank =
        __builtin_popcount(long_axes(sized_shape(&empty, members.items[members.count - 1]->shape)));
    for (int merged = 2; merged <= rank && !unfused; merged++) {
        Writing flatter = write_members(empty, members, merged);
        if (flatter.misfit || flatter.divisions > writing.divisions)
            break;
        writing = flatter;
    }
    GraphExcerpt excerpt = {0};
    Text tensors = {.arena = graph->arena};
    for (int i = 0; i < writing.operands.count; i++) {
        excerpt.sizes |= write_local(&tensors, graph, &writing.operands.items[i]);
        PUSH(graph->arena, excerpt.operands, writing.operands.items[i].origin);
    }
    for (int i = 0; i < writing.stages.count; i++)
        excerpt.sizes |= write_local(&tensors, graph, &writing.stages.items[i]);
    Text text = {.arena = graph->arena};
    for (int i = 0; i < graph->sizes.count; i++) {
        if (excerpt.sizes >> i & 1)
            write_size(&text, &graph->sizes.items[i]);
    }
    text_add(&text, "%s", text_string(&tensors));
    excerpt.source = text_string(&text);
    return excerpt;
}
