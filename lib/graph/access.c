#include "graph/access.h"

unsigned long_axes(Shape shape)
{
    unsigned axes = 0;
    for (int i = 0; i < shape.rank; i++)
        axes |= is_integer(shape.at[i], 1) ? 0 : 1U << i;
    return axes;
}

Formula weights_of(const Node *node)
{
    Formula body = node->definition.body;
    for (int i = 1; node->definition.reducer == REDUCE_SUM && is_call(body, "*") && i >= 0; i--) {
        Formula factor = body->operands[i];
        while (factor->kind == FORMULA_CALL && !is_call(factor, "?:"))
            factor = factor->operands[0];
        if (factor->kind == FORMULA_READ && factor->node->role == ROLE_CONST &&
            factor->axes > SPATIAL_AXES)
            return factor;
    }
    return NULL;
}

bool is_dequantised(Graph *graph, const Node *constant)
{
    const Node *first = constant;
    for (Formulas reads; (reads = formula_reads(graph->arena, first->definition.body)).count > 0;)
        first = reads.items[0]->node;
    return type_info[constant->type].is_float && type_info[first->type].bytes == 1 &&
           !first->is_bool;
}

WorkKind work_of(Graph *graph, const Node *node)
{
    Formulas reads =
        formula_reads(graph->arena, node->definition.reducer ? node->definition.body : NULL);
    bool rereads = false;
    for (int i = 0; i < reads.count; i++) {
        Formula read = reads.items[i];
        if (read->node->is_inner && !node->is_inner)
            return WORK_FILTER;
        rereads |= read->axes > SPATIAL_AXES && (long_axes(node->shape) & ~read->axes);
        for (int d = 0; d < read->count; d++) {
            unsigned axes = read->operands[d]->axes;
            /* Unlike a window, a dimension that is cut into groups has one index for each step. */
            Formula axis[GRAPH_AXES] = {0};
            formula_axes(read->operands[d], axis);
            double steps = 1;
            for (int a = 0; a < GRAPH_AXES; a++)
                steps *= axis[a] ? formula_highest(graph, axis[a]->operands[0]) : 1;
            if (axes > SPATIAL_AXES && (axes & SPATIAL_AXES) &&
                formula_is_affine(graph, read->operands[d]) &&
                steps > formula_highest(graph, read->node->shape.at[d]))
                return WORK_FILTER;
        }
    }
    return !rereads ? WORK_LIGHT : weights_of(node) ? WORK_FILTER : WORK_PRODUCT;
}

bool is_padding(Graph *graph, const Node *node)
{
    Formula body = node->definition.body;
    return body && !node->definition.reducer && is_call(body, "?:") &&
           body->operands[1]->kind == FORMULA_READ && !body->operands[2]->axes &&
           formula_reads(graph->arena, body->operands[0]).count == 0;
}

Formula widened_read(const Node *node)
{
    Formula body = node->definition.body;
    Formula read =
        body && !node->definition.reducer && is_call(body, "f32") ? body->operands[0] : NULL;
    return read && read->kind == FORMULA_READ && type_only_stores(read->node->type) ? read : NULL;
}

bool reads_one_to_one(const Node *reader, Formula read)
{
    unsigned axes = 0;
    for (int d = 0; d < read->count; d++) {
        Formula index = read->operands[d];
        Formula extent = read->node->shape.at[d];
        if (!is_integer(extent, 1) &&
            (index->kind != FORMULA_AXIS || index->operands[0] != extent || (axes & index->axes)))
            return false;
        axes |= index->axes;
    }
    return axes == long_axes(reader->shape);
}

bool read_is_affine(Graph *graph, Formula read)
{
    bool affine = true;
    for (int d = 0; d < read->count && affine; d++)
        affine = formula_is_affine(graph, read->operands[d]);
    return affine;
}

Formulas reads_of(Graph *graph, const Node *reader, const Node *source)
{
    Formulas reads = formula_reads(graph->arena, reader->definition.body);
    int kept = 0;
    for (int i = 0; i < reads.count; i++) {
        reads.items[kept] = reads.items[i];
        kept += reads.items[i]->node == source;
    }
    reads.count = kept;
    return reads;
}

Node *storage_of(Node *node)
{
    return node->whole ? storage_of(node->whole) : node;
}

Formula offset_of(Graph *graph, const Node *node)
{
    Formula offset = node->offset ? node->offset : formula_integer(graph, 0);
    return node->whole ? formula_add(graph, offset, offset_of(graph, node->whole)) : offset;
}

Shape strides_of(Graph *graph, Node *node, bool dense)
{
    const Node *owner = dense ? node : storage_of(node);
    Shape strides = owner->shape;
    Formula stride = formula_integer(graph, 1);
    for (int i = strides.rank - 1; i >= 0; i--) {
        int dimension = dense ? i : owner->order[i];
        strides.at[dimension] = stride;
        stride = formula_multiply(graph, stride, owner->shape.at[dimension]);
    }
    return strides;
}

Formula join_indices(Graph *graph, Formula outer, Formula inner, Formula inner_extent)
{
    int apart = formula_divisions(outer) + formula_divisions(inner);
    if (apart == 0 || !outer->is_index || !inner->is_index)
        return NULL;
    Formula joined = formula_add(graph, formula_multiply(graph, outer, inner_extent), inner);
    return formula_divisions(joined) < apart ? joined : NULL;
}

static void add_dimension(View *view, Formula extent, Formula stride, Formula index)
{
    view->extents.at[view->extents.rank++] = extent;
    view->strides.at[view->strides.rank++] = stride;
    view->indices.at[view->indices.rank++] = index;
}

/* The language proves no product of an axis and a size to be in bounds, and no schedule sees
 * through one. So an index such as b * L + i gets a dimension for each axis. */
static bool add_each_axis(Graph *graph, View *view, int room, Formula stride, Formula index)
{
    Formula axes[GRAPH_AXES] = {0};
    Formula rest = index;
    View wider = *view;
    formula_axes(index, axes);
    if (!index->is_index || formula_is_affine(graph, index))
        return false;
    for (int axis = 0; axis < GRAPH_AXES; axis++) {
        if (!axes[axis])
            continue;
        Formula slope = formula_slope(graph, index, axis);
        if (!slope || !formula_at_least(graph, slope, 0) || wider.extents.rank == room)
            return false;
        rest = formula_subtract(graph, rest, formula_multiply(graph, slope, axes[axis]));
        add_dimension(&wider, axes[axis]->operands[0], formula_multiply(graph, slope, stride),
                      axes[axis]);
    }
    *view = is_integer(rest, 0) ? wider : *view;
    return is_integer(rest, 0);
}

View view_of(Graph *graph, Node *node, Shape indices, bool dense)
{
    Shape strides = strides_of(graph, node, dense);
    View joined = {0};
    for (int i = 0; i < indices.rank; i++) {
        int dimension = dense ? i : node->order[i];
        Formula extent = node->shape.at[dimension];
        Formula stride = strides.at[dimension];
        Formula index = indices.at[dimension];
        if (is_integer(extent, 1) && index->is_index) /* one from the data must be checked */
            continue;
        for (int last = joined.extents.rank - 1; last >= 0; last--) {
            Formula both = joined.strides.at[last] == formula_multiply(graph, stride, extent)
                               ? join_indices(graph, joined.indices.at[last], index, extent)
                               : NULL;
            if (!both)
                break;
            extent = formula_multiply(graph, joined.extents.at[last], extent);
            index = both;
            joined.extents.rank = joined.strides.rank = joined.indices.rank = last;
        }
        add_dimension(&joined, extent, stride, index);
    }
    View view = {0};
    for (int i = 0; i < joined.extents.rank; i++) {
        int room = MAX_RANK - (joined.extents.rank - 1 - i);
        if (!add_each_axis(graph, &view, room, joined.strides.at[i], joined.indices.at[i]))
            add_dimension(&view, joined.extents.at[i], joined.strides.at[i], joined.indices.at[i]);
    }
    return view;
}

bool view_is_dense(Graph *graph, const View *view)
{
    return shapes_equal(view->strides, strides_of(graph, &(Node){.shape = view->extents}, true));
}
