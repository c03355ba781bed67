/* The passes that decide how tensors lie in memory. passes.h has their contracts. */
#include "graph/access.h"
#include "graph/passes.h"

#include <math.h>

static void move_in_order(int *order, int from, int to)
{
    int moved = order[from];
    for (int step = to > from ? 1 : -1; from != to; from += step)
        order[from] = order[from + step];
    order[to] = moved;
}

/* The dimension that is innermost in memory and longer than 1, or -1. */
static int innermost(const Node *node)
{
    int place = node->shape.rank - 1;
    while (place >= 0 && is_integer(node->shape.at[node->order[place]], 1))
        place--;
    return place < 0 ? -1 : node->order[place];
}

/* Only outer dimensions move, which costs the source nothing. */
static void join_neighbours(Graph *graph, Formula read)
{
    Node *source = read->node;
    for (int inner = read->count - 1; inner >= 0 && source->role == ROLE_LET; inner--) {
        for (int outer = 0; outer < read->count; outer++) {
            if (outer == inner || outer == innermost(source) ||
                !join_indices(graph, read->operands[outer], read->operands[inner],
                              source->shape.at[inner]))
                continue;
            int from = 0;
            int to = 0;
            for (int i = 0; i < read->count; i++) {
                from = source->order[i] == outer ? i : from;
                to = source->order[i] == inner ? i : to;
            }
            move_in_order(source->order, from, to - (from < to));
        }
    }
}

/* The mean distance in memory between what two steps of an axis read. */
static double step_length(Graph *graph, Formula read, Formula axis)
{
    Shape strides = strides_of(graph, read->node, false);
    double steps = fmax(formula_highest(graph, axis), 1);
    Formula ends[2][GRAPH_AXES];
    for (int i = 0; i < GRAPH_AXES; i++)
        ends[0][i] = ends[1][i] = formula_integer(graph, 0);
    ends[1][axis->integer] = formula_integer(graph, (int64_t)steps);
    double length = 0;
    for (int d = 0; d < read->count; d++) {
        Formula index = read->operands[d];
        if (!(index->axes & axis->axes))
            continue;
        double slope = fabs(formula_highest(graph, formula_bind(graph, index, ends[1])) -
                            formula_highest(graph, formula_bind(graph, index, ends[0])));
        length += formula_highest(graph, strides.at[d]) * (slope > 0 ? slope / steps : 1);
    }
    return length;
}

/* The read that has most of the node's axes, of a computed source if there is a choice. */
static Formula leading_read(Graph *graph, const Node *node, unsigned axes)
{
    Formulas reads = formula_reads(graph->arena, node->definition.body);
    Formula best = NULL;
    int best_score = 0;
    for (int i = 0; i < reads.count; i++) {
        Formula read = reads.items[i];
        int score = (2 * __builtin_popcount(read->axes & axes)) + (read->node->role == ROLE_LET);
        if (read->node->role != ROLE_CONST && score > best_score) {
            best = read;
            best_score = score;
        }
    }
    return best;
}

/* Sorts axes from the longest step in `read` to the shortest. One that it lacks stays beside the
 * one before it. */
static void sort_axes(Graph *graph, Formula read, Shape axes, int *order)
{
    double lengths[MAX_RANK];
    for (int i = 0; i < axes.rank; i++) {
        lengths[i] = read && (read->axes & axes.at[i]->axes) ? step_length(graph, read, axes.at[i])
                     : i > 0                                 ? lengths[i - 1]
                                                             : INFINITY;
        int place = i;
        for (order[i] = i; place > 0 && lengths[order[place - 1]] < lengths[i];)
            place--;
        move_in_order(order, i, place);
    }
}

static void choose_order(Graph *graph, Node *node)
{
    if (node->is_inner || work_of(graph, node) == WORK_PRODUCT)
        return;
    Formula read = leading_read(graph, node, SPATIAL_AXES);
    sort_axes(graph, read, shape_axes(graph, node->shape, 0), node->order);
    Formula weights = weights_of(node);
    unsigned columns = weights ? weights->axes & SPATIAL_AXES : 0;
    if (read && (columns & ~read->axes))
        columns &= ~read->axes;
    for (int i = node->shape.rank - 1; i >= 0 && columns; i--) {
        if (columns >> node->order[i] & 1) {
            move_in_order(node->order, i, node->shape.rank - 1);
            break;
        }
    }
}

void choose_layouts(Graph *graph)
{
    for (int i = 0; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        if (node->role < ROLE_LET)
            continue;
        Formulas reads = formula_reads(graph->arena, node->definition.body);
        for (int j = 0; j < reads.count; j++)
            join_neighbours(graph, reads.items[j]);
        if (node->role == ROLE_LET)
            choose_order(graph, node);
    }
}

/* A quotient or remainder of one axis of the reduction by a factor of its extent, or NULL. */
static Formula find_division(Graph *graph, Formula index)
{
    if (is_call(index, "/") || is_call(index, "%")) {
        Formula axis = index->operands[0];
        if (axis->kind == FORMULA_AXIS && axis->integer >= FIRST_REDUCED && index->is_index &&
            is_integer(formula_modulo(graph, axis->operands[0], index->operands[1]), 0))
            return index;
    }
    Formula found = NULL;
    for (int i = 0; i < index->count && !found; i++)
        found = find_division(graph, index->operands[i]);
    return found;
}

static bool split_reduction(Graph *graph, Node *node)
{
    Definition *sum = &node->definition;
    Formula read = leading_read(graph, node, ~0U);
    if (!read || finds_index(sum->reducer) || sum->over.rank == MAX_REDUCE_AXES)
        return false;
    Shape indices = view_of(graph, read->node, indices_of(read), false).indices;
    Formula division = find_division(graph, formula_read(graph, read->node, indices));
    if (!division)
        return false;
    int axis = (int)division->operands[0]->integer;
    Formula inner = division->operands[1];
    Formula outer = formula_divide(graph, sum->over.at[axis - FIRST_REDUCED], inner);
    Formula values[GRAPH_AXES] = {0};
    values[axis] = FORMULA(graph, "a * b + c", formula_axis(graph, axis, outer), inner,
                           formula_axis(graph, FIRST_REDUCED + sum->over.rank, inner));
    sum->over.at[axis - FIRST_REDUCED] = outer;
    sum->over.at[sum->over.rank++] = inner;
    sum->body = formula_bind(graph, sum->body, values);
    return true;
}

/* The axis along which the data lie goes last. */
static void order_reduction(Graph *graph, Node *node)
{
    Definition *sum = &node->definition;
    Shape old = sum->over;
    int order[MAX_RANK] = {0};
    sort_axes(graph, leading_read(graph, node, ~0U), shape_axes(graph, old, FIRST_REDUCED), order);
    Formula values[GRAPH_AXES] = {0};
    for (int i = 0; i < old.rank; i++) {
        sum->over.at[i] = old.at[order[i]];
        values[FIRST_REDUCED + order[i]] = formula_axis(graph, FIRST_REDUCED + i, sum->over.at[i]);
    }
    sum->body = formula_bind(graph, sum->body, values);
}

/* A quotient of a dimension picks a group, which schedules know. */
static bool is_crooked(Formula index)
{
    bool crooked = index->axes && index->kind == FORMULA_CALL && !is_call(index, "+") &&
                   !is_call(index, "-") && !is_call(index, "*") &&
                   !(is_call(index, "/") && index->axes <= SPATIAL_AXES);
    for (int i = 0; i < index->count && !crooked; i++)
        crooked = is_crooked(index->operands[i]);
    return crooked;
}

static Formula copy_if_crooked(Graph *graph, Formula read, void *reader)
{
    if (read->kind != FORMULA_READ)
        return NULL;
    Shape indices = view_of(graph, read->node, indices_of(read), false).indices;
    if (read->node->role == ROLE_CONST || !is_crooked(formula_read(graph, read->node, indices)))
        return read;
    return graph_set_apart(graph, reader, "gathered", read->node->type, read);
}

static void straighten_reduction(Graph *graph, Node *node)
{
    if (node->role == ROLE_CONST || !node->definition.reducer || node->is_inner)
        return;
    while (split_reduction(graph, node))
        continue;
    order_reduction(graph, node);
    if (work_of(graph, node) != WORK_LIGHT)
        node->definition.body = formula_map(graph, node->definition.body, copy_if_crooked, node);
}

void straighten_reductions(Graph *graph)
{
    graph_rewrite(graph, straighten_reduction);
}

/* The axis along which it is `i < 3 ? first : rest`, or NULL. */
static Formula joined_axis(Formula body)
{
    Formula test = is_call(body, "?:") ? body->operands[0] : body;
    bool joins = test != body && is_call(test, "<") && test->operands[0]->kind == FORMULA_AXIS &&
                 test->operands[1]->kind == FORMULA_INTEGER;
    return joins ? test->operands[0] : NULL;
}

/* One reader that is elementwise takes the parts from where they are. */
static bool is_worth_placing(Graph *graph, const Node *node)
{
    const Node *reader = node->readers.count == 1 ? node->readers.items[0] : NULL;
    return node->role == ROLE_OUTPUT || node->whole || !reader || reader->definition.reducer ||
           is_padding(graph, reader) ||
           !read_is_affine(graph, reads_of(graph, reader, node).items[0]);
}

static void add_part(Graph *graph, Node *whole, int axis, Formula first, Formula end, Formula body)
{
    Node model = *whole;
    Formula values[GRAPH_AXES] = {0};
    model.kind = "part";
    model.shape.at[axis] = formula_subtract(graph, end, first);
    values[axis] = formula_add(graph, formula_axis(graph, axis, model.shape.at[axis]), first);
    body = formula_bind(graph, body, values);
    Node *part = body->kind == FORMULA_READ ? body->node : NULL;
    if (!part || part->role != ROLE_LET || part->whole || !shapes_equal(part->shape, model.shape) ||
        body != node_read(graph, part) || innermost(part) != innermost(whole)) {
        part = graph_define(graph, model, (Definition){.body = body});
        part->role = ROLE_LET;
        part->altered = true;
    }
    part->whole = whole;
    part->offset = formula_multiply(graph, first, strides_of(graph, whole, false).at[axis]);
    memcpy(part->order, whole->order, sizeof part->order);
    PUSH(graph->arena, whole->parts, part);
}

/* If a state's first rows are those that it had, they stay where they are. */
static bool place_new_rows(Graph *graph, const State *state)
{
    Node *after = state->after;
    if (state->axis < 0 || after->definition.reducer ||
        formula_at(graph, after->definition.body, shape_axes(graph, state->before->shape, 0)) !=
            node_read(graph, state->before))
        return false;
    after->whole = state->before->whole;
    PUSH(graph->arena, after->parts, state->before);
    add_part(graph, after, state->axis, graph->length, after->shape.at[state->axis],
             after->definition.body);
    return true;
}

static void place_parts_of(Graph *graph, Node *node)
{
    for (int i = 0; i < graph->states.count; i++) {
        if (graph->states.items[i].after == node && place_new_rows(graph, &graph->states.items[i]))
            return;
    }
    Formula body = node->definition.body;
    Formula axis = node->role >= ROLE_LET && !node->definition.reducer ? joined_axis(body) : NULL;
    if (!axis || is_padding(graph, node) || !is_worth_placing(graph, node) ||
        strides_of(graph, node, false).at[axis->integer]->kind != FORMULA_INTEGER)
        return;
    int64_t start = 0;
    for (; joined_axis(body) == axis; body = body->operands[2]) {
        Formula end = body->operands[0]->operands[1];
        if (end->integer <= start ||
            !graph_require(graph, formula_subtract(graph, axis->operands[0], end), 0))
            break;
        add_part(graph, node, (int)axis->integer, formula_integer(graph, start), end,
                 body->operands[1]);
        start = end->integer;
    }
    if (start > 0)
        add_part(graph, node, (int)axis->integer, formula_integer(graph, start), axis->operands[0],
                 body);
}

/* Backwards, so that a whole has its place before its parts get theirs. */
void place_parts(Graph *graph)
{
    Nodes old = graph->nodes;
    Nodes *added = NEW_ARRAY(graph->arena, Nodes, old.count);
    for (int i = old.count - 1; i >= 0; i--) {
        graph->nodes = (Nodes){0};
        place_parts_of(graph, old.items[i]);
        added[i] = graph->nodes;
    }
    graph->nodes = (Nodes){0};
    for (int i = 0; i < old.count; i++) {
        for (int j = 0; j < added[i].count; j++)
            PUSH(graph->arena, graph->nodes, added[i].items[j]);
        PUSH(graph->arena, graph->nodes, old.items[i]);
    }
}
