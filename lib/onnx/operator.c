#include "onnx/operator.h"

#include "graph/access.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* Of a list that an operator reads whole, and of the terms that it may take to work one out. */
enum { LONGEST_LIST = 4096, MOST_FOLDED_TERMS = 1 << 24 };

const Node truth_like = {.type = TYPE_U8, .is_bool = true};
const Node index_like = {.type = TYPE_I64};
const Node sum_like = {.type = TYPE_I32};
const Node float_like = {.type = TYPE_F32};

void refuse(Operation *op, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(op->refusal.message, sizeof op->refusal.message, format, arguments);
    va_end(arguments);
    op->refusal.failed = true;
    if (op->blames_sizes)
        op->refusal =
            failure("%s, for some run-time sizes; lower their bounds, or fix them with -D DIM=N",
                    op->refusal.message);
    longjmp(op->escape, 1);
}

Node *optional_input(const Operation *op, int place)
{
    return place >= 0 && place < op->inputs.count ? op->inputs.items[place] : NULL;
}

Node *input(Operation *op, int place)
{
    NEED(optional_input(op, place), "it lacks its input %d", place + 1);
    return op->inputs.items[place];
}

Node *like_input(Operation *op, int place)
{
    Node *node = input(op, place);
    NEED(node->type == input(op, 0)->type, "it mixes the types %s and %s",
         type_info[input(op, 0)->type].name, type_info[node->type].name);
    return node;
}

/* An input that the node follows from, or NULL. */
static const Node *input_behind(Operation *op, const Node *node)
{
    while (node && node->role != ROLE_INPUT) {
        Formulas reads = formula_reads(op->graph->arena, node->definition.body);
        node = NULL;
        for (int i = 0; i < reads.count && !node; i++) {
            const Node *source = reads.items[i]->node;
            node = source->role == ROLE_CONST || source->known ? NULL : source;
        }
    }
    return node;
}

Formulas known_values(Operation *op, Node *node)
{
    Formula count = shape_elements(op->graph, node->shape);
    if (!node->known && node->role != ROLE_CONST && !is_integer(count, 0)) {
        const Node *behind = input_behind(op, node);
        NEED(!behind,
             "an operand that must be known when compiling follows from an input; "
             "to fix that, give --const '%s=FILE.npy'",
             behind->label);
        refuse(op, "kiln cannot follow how %s depends on a run-time size; fix that with -D DIM=N",
               node->label);
    }
    NEED(count->integer <= LONGEST_LIST && node->work <= MOST_FOLDED_TERMS,
         "what it gets from %s is too large to work out", node->label);
    Formulas values = {NEW_ARRAY(op->graph->arena, Formula, count->integer), (int)count->integer,
                       0};
    Error error = node->known || values.count == 0 ? success() : evaluate_constant(op->graph, node);
    NEED(!error.failed, "%s", error.message);
    for (int i = 0; i < values.count; i++)
        values.items[i] = node->known ? node->known[i] : constant_element(op->graph, node, i);
    return values;
}

int64_t fixed_value(Operation *op, Formula value)
{
    NEED(value->kind == FORMULA_INTEGER, "it needs a fixed whole number, not %s",
         formula_text(op->graph, value));
    return value->integer;
}

const Onnx__AttributeProto *attribute(Operation *op, const char *name)
{
    for (int i = 0; i < op->attributes.count; i++) {
        const Onnx__AttributeProto *found = op->attributes.items[i];
        if (found->name && same_text(found->name, name)) {
            op->attributes.items[i] = op->attributes.items[--op->attributes.count];
            return found;
        }
    }
    return NULL;
}

/* A writer of proto3 leaves out a value of 0. */
int64_t whole_attribute(Operation *op, const char *name, int64_t otherwise)
{
    const Onnx__AttributeProto *found = attribute(op, name);
    NEED(!found || found->has_i || found->type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT,
         "its attribute %s is no integer", name);
    return found ? found->i : otherwise;
}

Formula real_attribute(Operation *op, const char *name, float otherwise)
{
    const Onnx__AttributeProto *found = attribute(op, name);
    NEED(!found || found->has_f || found->type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT,
         "its attribute %s is no float", name);
    return formula_real(op->graph, TYPE_F32, found ? found->f : otherwise);
}

int word_attribute(Operation *op, const char *name, const char *words)
{
    const Onnx__AttributeProto *found = attribute(op, name);
    if (!found || found->s.len == 0)
        return 0;
    const char *given = arena_string(op->graph->arena, (const char *)found->s.data, found->s.len);
    char *rest = arena_text(op->graph->arena, words);
    for (int place = 0; rest; place++) {
        if (same_text(strsep(&rest, " "), given))
            return place;
    }
    refuse(op, "kiln does not support %s = %s", name, onnx_label(op->graph->arena, given));
}

Formulas list_operand(Operation *op, const char *name, int place)
{
    const Onnx__AttributeProto *found = attribute(op, name);
    Node *node = optional_input(op, place);
    NEED(!node || !type_info[node->type].is_float, "its %s must be integers", name);
    if (!found)
        return node ? known_values(op, node) : (Formulas){0};
    NEED(found->n_ints <= LONGEST_LIST, "its attribute %s is too long", name);
    Formulas values = {NEW_ARRAY(op->graph->arena, Formula, found->n_ints), (int)found->n_ints, 0};
    for (int i = 0; i < values.count; i++)
        values.items[i] = number(op, found->ints[i]);
    return values;
}

int axis_within(Operation *op, int64_t axis, int rank)
{
    NEED(axis >= -rank && axis < rank, "there is no axis %" PRId64 " among %d", axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

unsigned axes_within(Operation *op, Formulas axes, int rank)
{
    unsigned bits = 0;
    NEED(rank <= MAX_RANK, "a tensor has more than %d dimensions", MAX_RANK);
    for (int i = 0; i < axes.count; i++)
        bits |= 1U << axis_within(op, fixed_value(op, axes.items[i]), rank);
    return bits;
}

void extend(Operation *op, Shape *shape, Formula last)
{
    NEED(shape->rank < MAX_RANK, "a tensor has more than %d dimensions", MAX_RANK);
    shape->at[shape->rank++] = last;
}

Shape part_of(Shape shape, int first, int end)
{
    Shape part = {0};
    while (first < end)
        part.at[part.rank++] = shape.at[first++];
    return part;
}

bool extents_fit(Operation *op, Formula left, Formula right)
{
    if (left != right) {
        graph_equate(op->graph, left, right);
        op->blames_sizes = left->sizes || right->sizes;
    }
    return left == right;
}

bool shapes_fit(Operation *op, Shape left, Shape right)
{
    bool fit = left.rank == right.rank;
    for (int i = 0; i < left.rank && fit; i++)
        fit = extents_fit(op, left.at[i], right.at[i]);
    return fit;
}

Shape broadcast_shapes(Operation *op, Shape left, Shape right)
{
    Shape both = left.rank >= right.rank ? left : right;
    Shape other = left.rank >= right.rank ? right : left;
    for (int i = 0; i < other.rank; i++) {
        Formula *extent = &both.at[both.rank - other.rank + i];
        *extent = is_integer(*extent, 1) ? other.at[i] : *extent;
        NEED(is_integer(other.at[i], 1) || extents_fit(op, *extent, other.at[i]),
             "the shapes %s and %s do not fit", extents_text(op->graph, left),
             extents_text(op->graph, right));
    }
    return both;
}

Formula broadcast_element(Operation *op, Node *node, Shape shape)
{
    NEED(shapes_equal(broadcast_shapes(op, shape, node->shape), shape),
         "the shape %s is not within %s", extents_text(op->graph, node->shape),
         extents_text(op->graph, shape));
    Shape indices = node->shape;
    for (int i = 0; i < indices.rank; i++)
        indices.at[i] = formula_axis(op->graph, shape.rank - indices.rank + i, indices.at[i]);
    return element_at(op, node, indices);
}

Formula element_along(Operation *op, Node *list, Shape shape, int axis)
{
    NEED(axis < shape.rank && shapes_fit(op, list->shape, part_of(shape, axis, axis + 1)),
         "%s has the shape %s, which does not suit %s", list->label,
         extents_text(op->graph, list->shape), extents_text(op->graph, shape));
    return element_at(op, list, part_of(axes_of(op, shape), axis, axis + 1));
}

Formula wrapped_index(Operation *op, Formula index, Formula extent)
{
    return WRITE("a < 0 ? a + b : a", index, extent);
}

static void check_extents(Operation *op, Shape shape)
{
    double elements = 1;
    for (int i = 0; i < shape.rank; i++) {
        op->blames_sizes = shape.at[i]->sizes;
        NEED(!shape.at[i]->axes && graph_require(op->graph, shape.at[i], 0),
             "a tensor would have the shape %s", extents_text(op->graph, shape));
        elements *= fmax(formula_highest(op->graph, shape.at[i]), 1);
    }
    op->blames_sizes = false;
    NEED(elements < (double)ELEMENT_LIMIT, "a tensor of the shape %s is too large",
         extents_text(op->graph, shape));
}

Node *reduction(Operation *op, const Node *like, const char *kind, Shape shape,
                Definition definition)
{
    enum { LARGEST_BODY = 4000 }; /* in cells */
    check_extents(op, shape);
    check_extents(op, definition.over);
    NEED(definition.body->cells <= LARGEST_BODY, "its indices have grown too intricate");
    Node model = {.kind = kind,
                  .label = op->label,
                  .type = like->type,
                  .is_bool = like->is_bool,
                  .shape = shape};
    return graph_define(op->graph, model,
                        op->graph->narrows ? narrow_product(op->graph, definition) : definition);
}

Node *stage(Operation *op, const Node *like, const char *kind, Shape shape, Formula body)
{
    return reduction(op, like, kind, shape, (Definition){.body = body});
}

Node *reduce_along(Operation *op, const Node *like, const char *kind, Shape shape, unsigned axes,
                   Reducer reducer, Formula term)
{
    Formula values[GRAPH_AXES] = {0};
    Shape over = {0};
    for (int i = 0; i < shape.rank; i++) {
        if (!(axes >> i & 1))
            continue;
        values[i] = formula_axis(op->graph, FIRST_REDUCED + over.rank, shape.at[i]);
        extend(op, &over, shape.at[i]);
        shape.at[i] = number(op, 1);
    }
    return reduction(op, like, kind, shape,
                     (Definition){reducer, over, formula_bind(op->graph, term, values)});
}

/* The indices of `from` for the axes of `to`, which has as many elements. */
static void unravel(Operation *op, Shape to, Shape axes, Shape from, Formula *indices)
{
    Graph *graph = op->graph;
    Formula place = number(op, 0);
    for (int i = 0; i < to.rank; i++)
        place = formula_add(graph, formula_multiply(graph, place, to.at[i]), axes.at[i]);
    for (int i = from.rank - 1; i >= 0; i--) {
        indices[i] = i > 0 ? formula_modulo(graph, place, from.at[i]) : place;
        indices[i] = is_integer(from.at[i], 1) ? number(op, 0) : indices[i];
        place = formula_divide(graph, place, from.at[i]);
    }
}

/* Each run of dimensions that has the same elements on both sides is taken by itself. */
Node *reshaped(Operation *op, Node *node, Shape shape)
{
    Graph *graph = op->graph;
    Shape from = node->shape;
    if (shapes_equal(from, shape))
        return node;
    check_extents(op, shape);
    NEED(extents_fit(op, shape_elements(graph, from), shape_elements(graph, shape)),
         "%s cannot be reshaped to %s", extents_text(graph, from), extents_text(graph, shape));
    Shape indices = axes_of(op, from);
    int first = 0;
    int other_first = 0;
    for (int end = 1; end <= from.rank; end++) {
        Shape run = part_of(from, first, end);
        for (int other = other_first; other <= shape.rank && first < end; other++) {
            Shape same = part_of(shape, other_first, other);
            if (shape_elements(graph, run) != shape_elements(graph, same))
                continue;
            unravel(op, same, part_of(axes_of(op, shape), other_first, other), run,
                    indices.at + first);
            first = end;
            other_first = other;
        }
    }
    return stage(op, node, "reshape", shape, element_at(op, node, indices));
}

Node *as_stored(Node *node)
{
    Formula read = widened_read(node);
    return read && same_text(node->kind, "cast") ? read->node : node;
}

Node *converted(Operation *op, Node *node, const Node *like)
{
    node = as_stored(node)->type == like->type ? as_stored(node) : node;
    if (node->type == like->type && node->is_bool == like->is_bool)
        return node;
    Formula value = element(op, node);
    if (type_only_stores(node->type))
        value = formula_cast(op->graph, TYPE_F32, value);
    value = like->is_bool ? WRITE("a != 0", value) : formula_cast(op->graph, like->type, value);
    return stage(op, like, "cast", node->shape, value);
}

Node *constant_list(Operation *op, Type type, const void *elements, int64_t count)
{
    return graph_constant(op->graph, (Node){.kind = "table",
                                            .label = op->label,
                                            .type = type,
                                            .shape = {1, {number(op, count)}},
                                            .elements = elements});
}

void give(Operation *op, Node *result)
{
    PUSH(op->graph->arena, op->outputs, result);
}
