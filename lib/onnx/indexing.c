/* Operators that pick elements, or put them side by side. */
#include "onnx/operator.h"

#include "base/integer.h"

#include <inttypes.h>

/* A start or an end of a slice, from the front. Exporters write "to the end" as a huge number.
 * One at the first or last element is taken to mean that there is such an element, which keeps the
 * result's extent simple. */
static Formula slice_end(Operation *op, Formula given, Formula extent)
{
    Graph *graph = op->graph;
    if (given->kind == FORMULA_INTEGER)
        given = number(op, larger(smaller(given->integer, ELEMENT_LIMIT), -ELEMENT_LIMIT));
    if (is_integer(given, 1) || is_integer(given, -1))
        graph_require(graph, extent, 1);
    if (formula_highest(graph, given) <= 0 && given->sizes)
        graph_require(graph, WRITE("-a", given), 1);
    Formula place = wrapped_index(op, given, extent);
    /* Where a size decides its sign. A choice is no index, and so could be no extent. */
    return place->is_index ? place : WRITE("a + b * min(max(-a, 0), 1)", given, extent);
}

void write_slice(Operation *op)
{
    Node *x = input(op, 0);
    Formulas starts = list_operand(op, "starts", 1);
    Formulas ends = list_operand(op, "ends", 2);
    Formulas axes = list_operand(op, "axes", 3);
    Formulas steps = list_operand(op, "steps", 4);
    NEED(ends.count == starts.count && (!axes.items || axes.count == starts.count) &&
             (!steps.items || steps.count == starts.count),
         "its lists differ in length");
    Shape shape = x->shape;
    Shape indices = axes_of(op, shape);
    for (int i = 0; i < starts.count; i++) {
        int axis = axis_within(op, axes.items ? fixed_value(op, axes.items[i]) : i, shape.rank);
        int64_t by = steps.items ? fixed_value(op, steps.items[i]) : 1;
        NEED(by != 0, "it has a step of 0");
        Formula step = number(op, larger(smaller(by, ELEMENT_LIMIT), -ELEMENT_LIMIT));
        Formula extent = x->shape.at[axis];
        Formula start = WRITE(by > 0 ? "min(max(a, 0), b)" : "min(max(a, 0), b - 1)",
                              slice_end(op, starts.items[i], extent), extent);
        Formula end = WRITE(by > 0 ? "min(max(a, 0), b)" : "min(max(a, -1), b - 1)",
                            slice_end(op, ends.items[i], extent), extent);
        shape.at[axis] =
            WRITE(by > 0 ? "max((b - a + c - 1) / c, 0)" : "max((a - b - c - 1) / -c, 0)", start,
                  end, step);
        indices.at[axis] =
            WRITE("a + b * c", start, formula_axis(op->graph, axis, shape.at[axis]), step);
    }
    give(op, stage(op, x, op->kind, shape, element_at(op, x, indices)));
}

void write_split(Operation *op)
{
    Node *x = input(op, 0);
    int axis = axis_within(op, whole_attribute(op, "axis", 0), x->shape.rank);
    Formula extent = x->shape.at[axis];
    Formulas lengths = list_operand(op, "split", 1);
    NEED(whole_attribute(op, "num_outputs", op->wanted) == op->wanted && op->wanted > 0 &&
             (lengths.count == 0 || lengths.count == op->wanted),
         "its parts are not as many as its outputs");
    Formula start = number(op, 0);
    for (int i = 0; i < op->wanted; i++) {
        Shape shape = x->shape;
        shape.at[axis] = lengths.count > 0 ? lengths.items[i]
                                           : WRITE("min((a + b - 1) / b, a - c)", extent,
                                                   number(op, op->wanted), start);
        Shape indices = axes_of(op, shape);
        indices.at[axis] = WRITE("a + b", indices.at[axis], start);
        start = WRITE("a + b", start, shape.at[axis]);
        give(op, stage(op, x, op->kind, shape, element_at(op, x, indices)));
    }
    NEED(extents_fit(op, start, extent), "its parts do not add up to %s",
         formula_text(op->graph, extent));
}

/* Many parts are joined a few at a time, so that no formula grows long. */
Node *concatenated(Operation *op, Node *const *parts, int count, int axis)
{
    enum { MOST_PARTS = 12 };
    Node *few[MOST_PARTS];
    int each = (int)ceil_divide(count, MOST_PARTS);
    int used = 0;
    if (count == 1)
        return parts[0];
    Shape shape = parts[0]->shape;
    shape.at[axis] = number(op, 0);
    for (int i = 0; i < count; i += each) {
        few[used] = concatenated(op, parts + i, (int)smaller(each, count - i), axis);
        Shape own = few[used]->shape;
        own.at[axis] = shape.at[axis];
        NEED(shapes_fit(op, own, shape), "the shapes %s and %s do not fit",
             extents_text(op->graph, parts[0]->shape), extents_text(op->graph, few[used]->shape));
        shape.at[axis] = WRITE("a + b", shape.at[axis], few[used++]->shape.at[axis]);
    }
    Shape axes = axes_of(op, shape);
    Formula end = shape.at[axis];
    Formula body = NULL;
    while (used-- > 0) {
        Formula start = WRITE("a - b", end, few[used]->shape.at[axis]);
        Shape indices = axes;
        indices.at[axis] = is_integer(few[used]->shape.at[axis], 1)
                               ? number(op, 0)
                               : WRITE("a - b", axes.at[axis], start);
        Formula part = element_at(op, few[used], indices);
        if (start != end)
            body = body ? WRITE("a < b ? c : d", axes.at[axis], end, part, body) : part;
        end = start;
    }
    return stage(op, parts[0], "concat", shape, body ? body : number(op, 0));
}

void write_concat(Operation *op)
{
    int axis = axis_within(op, whole_attribute(op, "axis", 1), input(op, 0)->shape.rank);
    for (int i = 1; i < op->inputs.count; i++)
        like_input(op, i);
    give(op, concatenated(op, op->inputs.items, op->inputs.count, axis));
}

void write_pad(Operation *op)
{
    /* Of the place `a` in an extent `b`. A reflection may bounce more than once. */
    static const char *const borders[] = {"a", "b - 1 - abs(abs(a) - (b - 1))",
                                          "min(max(a, 0), b - 1)", "a % b",
                                          "b - 1 - abs(a % max(2 * b - 2, 1) - (b - 1))"};
    enum { CONSTANT = 0, REFLECT = 1, BOUNCE = 4 };
    Node *x = input(op, 0);
    int mode = word_attribute(op, "mode", "constant reflect edge wrap");
    Formulas pads = list_operand(op, "pads", 1);
    Formulas axes = list_operand(op, "axes", 3);
    int count = axes.items ? axes.count : x->shape.rank;
    NEED(pads.count == 2 * count, "it needs two pads for each of %d axes", count);
    Formula value = op->opset < 11 ? real_attribute(op, "value", 0) : number(op, 0);
    if (optional_input(op, 2) && !is_integer(shape_elements(op->graph, input(op, 2)->shape), 0))
        value = element(op, reshaped(op, like_input(op, 2), (Shape){0}));
    Shape shape = x->shape;
    Shape indices = axes_of(op, shape);
    Formula inside = number(op, 1);
    for (int i = 0; i < count; i++) {
        int axis = axis_within(op, axes.items ? fixed_value(op, axes.items[i]) : i, shape.rank);
        Formula extent = x->shape.at[axis];
        Formula before = pads.items[i];
        Formula most = WRITE("max(a, b)", before, pads.items[count + i]);
        shape.at[axis] = WRITE("a + b + c", before, extent, pads.items[count + i]);
        Formula own = formula_axis(op->graph, axis, shape.at[axis]);
        bool borders_it = mode != CONSTANT && formula_highest(op->graph, most) > 0;
        NEED(!borders_it || graph_require(op->graph, extent, 1),
             "it pads nothing with its own border");
        bool bounces = borders_it && mode == REFLECT &&
                       !graph_require(op->graph, WRITE("a - b", extent, most), 1);
        indices.at[axis] = WRITE(borders[bounces ? BOUNCE : borders_it * mode],
                                 WRITE("a - b", own, before), extent);
        if (mode == CONSTANT)
            inside = WRITE("a && b >= c && b < c + d", inside, own, before, extent);
    }
    give(op, stage(op, x, "padded", shape,
                   WRITE("a ? b : c", inside, element_at(op, x, indices), value)));
}

void write_triangle(Operation *op)
{
    Node *x = input(op, 0);
    int rank = x->shape.rank;
    NEED(rank >= 2, "it needs a matrix");
    Shape axes = axes_of(op, x->shape);
    Formula diagonal =
        optional_input(op, 1) ? element(op, reshaped(op, input(op, 1), (Shape){0})) : number(op, 0);
    const char *text =
        whole_attribute(op, "upper", 1) ? "b >= a + c ? d : 0" : "b <= a + c ? d : 0";
    give(op, stage(op, x, "triangle", x->shape,
                   WRITE(text, axes.at[rank - 2], axes.at[rank - 1], diagonal, element(op, x))));
}

Node *index_input(Operation *op)
{
    NEED(input(op, 1)->type == TYPE_I64 || input(op, 1)->type == TYPE_I32,
         "its indices must be int32 or int64");
    return input(op, 1);
}

void write_gather(Operation *op)
{
    Node *x = input(op, 0);
    Node *picks = index_input(op);
    int axis = axis_within(op, whole_attribute(op, "axis", 0), x->shape.rank);
    Formula extent = x->shape.at[axis];
    Shape shape = part_of(x->shape, 0, axis);
    for (int i = 0; i < picks->shape.rank; i++)
        extend(op, &shape, picks->shape.at[i]);
    for (int i = axis + 1; i < x->shape.rank; i++)
        extend(op, &shape, x->shape.at[i]);
    Shape axes = axes_of(op, shape);
    Shape indices = x->shape;
    for (int i = 0; i < indices.rank; i++)
        indices.at[i] = i == axis ? NULL : axes.at[i < axis ? i : i + picks->shape.rank - 1];
    Formula pick = element_at(op, picks, part_of(axes, axis, axis + picks->shape.rank));
    Formula known = known_element(pick);
    if (known && known->sizes)
        graph_require(op->graph, known, 0);
    indices.at[axis] = wrapped_index(op, known ? known : pick, extent);
    NEED(!known || (graph_require(op->graph, indices.at[axis], 0) &&
                    graph_require(op->graph, WRITE("a - b", extent, indices.at[axis]), 1)),
         "the index %s is not within %s", formula_text(op->graph, known),
         formula_text(op->graph, extent));
    give(op, stage(op, x, op->kind, shape, element_at(op, x, indices)));
}

void write_gather_elements(Operation *op)
{
    Node *x = input(op, 0);
    Node *picks = index_input(op);
    int axis = axis_within(op, whole_attribute(op, "axis", 0), x->shape.rank);
    NEED(picks->shape.rank == x->shape.rank, "its inputs differ in rank");
    Shape indices = axes_of(op, picks->shape);
    indices.at[axis] = wrapped_index(op, element(op, picks), x->shape.at[axis]);
    give(op, stage(op, x, "gather", picks->shape, element_at(op, x, indices)));
}

/* How many indices each of the picks has, for the dimensions from `first` on. */
static int pick_length(Operation *op, const Node *picks, int first)
{
    NEED(first >= 0 && first < picks->shape.rank, "its indices have too few dimensions");
    int64_t length = fixed_value(op, picks->shape.at[picks->shape.rank - 1]);
    NEED(first + length <= input(op, 0)->shape.rank, "its indices are longer than its data's rank");
    return (int)length;
}

/* The index that the pick at `place` has for a dimension. */
static Formula picked(Operation *op, Node *picks, Shape place, int first, int dimension)
{
    extend(op, &place, number(op, dimension - first));
    return wrapped_index(op, element_at(op, picks, place), input(op, 0)->shape.at[dimension]);
}

void write_gather_nd(Operation *op)
{
    Node *x = input(op, 0);
    Node *picks = index_input(op);
    int batches = (int)smaller(larger(whole_attribute(op, "batch_dims", 0), -1), MAX_RANK);
    int end = batches + pick_length(op, picks, batches);
    int outer = picks->shape.rank - 1;
    Shape shape = part_of(picks->shape, 0, outer);
    for (int i = end; i < x->shape.rank; i++)
        extend(op, &shape, x->shape.at[i]);
    Shape axes = axes_of(op, shape);
    Shape indices = x->shape;
    for (int i = 0; i < indices.rank; i++)
        indices.at[i] = i < batches ? axes.at[i]
                        : i < end   ? picked(op, picks, part_of(axes, 0, outer), batches, i)
                                    : axes.at[outer + i - end];
    give(op, stage(op, x, "gather", shape, element_at(op, x, indices)));
}

/* Each element looks for the last update that names it. So the work is that of the places times the
 * updates, which suits the masks and slices for which exporters write these. */
static Node *last_update(Operation *op, Shape places, Formula count, Formula names_it)
{
    NEED(word_attribute(op, "reduction", "none") == 0 && graph_require(op->graph, count, 1),
         "it has no updates");
    Formula term = WRITE("a ? b : -1", names_it, formula_axis(op->graph, FIRST_REDUCED, count));
    return reduction(op, &index_like, "update", places,
                     (Definition){REDUCE_MAX, {1, {count}}, term});
}

void write_scatter_elements(Operation *op)
{
    Node *x = input(op, 0);
    Node *picks = index_input(op);
    Node *updates = like_input(op, 2);
    int axis = axis_within(op, whole_attribute(op, "axis", 0), x->shape.rank);
    NEED(shapes_fit(op, picks->shape, updates->shape) && picks->shape.rank == x->shape.rank,
         "its indices and updates do not suit its data");
    Shape axes = axes_of(op, x->shape);
    Shape place = axes;
    Formula inside = number(op, 1);
    for (int i = 0; i < axes.rank; i++)
        inside = i == axis ? inside : WRITE("a && b < c", inside, axes.at[i], picks->shape.at[i]);
    place.at[axis] = formula_axis(op->graph, FIRST_REDUCED, picks->shape.at[axis]);
    Formula pick = wrapped_index(op, element_at(op, picks, place), x->shape.at[axis]);
    place.at[axis] = element(op, last_update(op, x->shape, picks->shape.at[axis],
                                             WRITE("a && b == c", inside, pick, axes.at[axis])));
    give(op, stage(op, x, "scatter", x->shape,
                   WRITE("a && b >= 0 ? c : d", inside, place.at[axis],
                         element_at(op, updates, place), element(op, x))));
}

void write_scatter_nd(Operation *op)
{
    Node *x = input(op, 0);
    Shape given = index_input(op)->shape;
    int length = pick_length(op, input(op, 1), 0);
    Formula count = shape_elements(op->graph, part_of(given, 0, given.rank - 1));
    Node *picks = reshaped(op, input(op, 1), (Shape){2, {count, number(op, length)}});
    Shape axes = axes_of(op, x->shape);
    Shape one = {1, {formula_axis(op->graph, FIRST_REDUCED, count)}};
    Formula names_it = number(op, 1);
    for (int i = 0; i < length; i++)
        names_it = WRITE("a && b == c", names_it, picked(op, picks, one, 0, i), axes.at[i]);
    Shape shape = {1, {count}};
    Shape place = {1,
                   {element(op, last_update(op, part_of(x->shape, 0, length), count, names_it))}};
    for (int i = length; i < axes.rank; i++) {
        extend(op, &shape, x->shape.at[i]);
        extend(op, &place, axes.at[i]);
    }
    Formula update = element_at(op, reshaped(op, like_input(op, 2), shape), place);
    give(op, stage(op, x, "scatter", x->shape,
                   WRITE("a >= 0 ? b : c", place.at[0], update, element(op, x))));
}
