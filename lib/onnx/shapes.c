/* Operators that make constants and shapes, or give a tensor another shape. */
#include "onnx/operator.h"

#include "base/integer.h"

#include <math.h>

static Shape shape_operand(Operation *op, const char *name, int place)
{
    Formulas values = list_operand(op, name, place);
    NEED(values.items, "it lacks its %s", name);
    Shape shape = {0};
    for (int i = 0; i < values.count; i++)
        extend(op, &shape, values.items[i]);
    return shape;
}

static Node *tensor_attribute(Operation *op)
{
    const Onnx__AttributeProto *value = attribute(op, "value");
    Node *node = NULL;
    Error error = value && value->t ? onnx_tensor(op->graph, op->file, value->t, op->label, &node)
                                    : success();
    NEED(!error.failed, "%s", error.message);
    return node;
}

void write_constant(Operation *op)
{
    Node *node = tensor_attribute(op);
    const Onnx__AttributeProto *floats = attribute(op, "value_floats");
    const Onnx__AttributeProto *ints = attribute(op, "value_ints");
    const Onnx__AttributeProto *real = attribute(op, "value_float");
    const Onnx__AttributeProto *whole = attribute(op, "value_int");
    if (floats)
        node = constant_list(op, TYPE_F32, floats->floats, (int64_t)floats->n_floats);
    if (ints)
        node = constant_list(op, TYPE_I64, ints->ints, (int64_t)ints->n_ints);
    if (real)
        node = stage(op, &(Node){.type = TYPE_F32}, op->kind, (Shape){0},
                     formula_real(op->graph, TYPE_F32, real->f));
    if (whole)
        node = stage(op, &index_like, op->kind, (Shape){0}, number(op, whole->i));
    NEED(node, "kiln supports no constant of strings, and no sparse one");
    give(op, node);
}

void write_filled(Operation *op)
{
    Node *value = tensor_attribute(op);
    Formula body = value ? known_values(op, reshaped(op, value, (Shape){0})).items[0]
                         : formula_real(op->graph, TYPE_F32, 0);
    give(op, stage(op, value ? value : &(Node){.type = TYPE_F32}, "filled",
                   shape_operand(op, "shape", 0), body));
}

static int clamped_axis(int64_t axis, int rank)
{
    return (int)(axis < 0 ? larger(axis, -rank) + rank : smaller(axis, rank));
}

void write_shape(Operation *op)
{
    Shape shape = input(op, 0)->shape;
    shape = part_of(shape, clamped_axis(whole_attribute(op, "start", 0), shape.rank),
                    clamped_axis(whole_attribute(op, "end", shape.rank), shape.rank));
    Shape list = {1, {number(op, shape.rank)}};
    Formula body = number(op, 0);
    for (int i = shape.rank - 1; i >= 0; i--)
        body = WRITE("a == b ? c : d", axes_of(op, list).at[0], number(op, i), shape.at[i], body);
    give(op, stage(op, &index_like, op->kind, list, body));
}

void write_size(Operation *op)
{
    give(op, stage(op, &index_like, op->kind, (Shape){0},
                   shape_elements(op->graph, input(op, 0)->shape)));
}

/* A size that has been cast to a float is still a whole number. */
static Formula range_operand(Operation *op, int place)
{
    Node *node = like_input(op, place);
    Formulas reads = formula_reads(op->graph->arena, node->definition.body);
    if (node->role == ROLE_LET && same_text(node->kind, "cast") && reads.count == 1 &&
        reads.items[0]->node->known)
        node = reads.items[0]->node;
    Formula value = known_values(op, reshaped(op, node, (Shape){0})).items[0];
    bool is_whole = value->kind == FORMULA_REAL && value->real == floor(value->real) &&
                    fabs(value->real) < (double)ELEMENT_LIMIT;
    return is_whole ? number(op, (int64_t)value->real) : value;
}

void write_range(Operation *op)
{
    const Node *like = input(op, 0);
    Formula limits[3];
    double reals[3];
    bool is_whole = true;
    for (int i = 0; i < COUNT(limits); i++) {
        limits[i] = range_operand(op, i);
        is_whole = is_whole && limits[i]->is_index;
        reals[i] = limits[i]->is_index ? (double)limits[i]->integer : limits[i]->real;
        reals[i] = like->type == TYPE_F32 ? (float)reals[i] : reals[i];
    }
    double steps = ceil((reals[1] - reals[0]) / reals[2]);
    NEED(is_number(limits[2]) && reals[2] != 0, "its step must be a fixed number other than 0");
    NEED(is_whole || (!limits[0]->sizes && !limits[1]->sizes && steps < (double)ELEMENT_LIMIT),
         "kiln cannot tell its length");
    Formula count = !is_whole ? number(op, (int64_t)fmax(steps, 0))
                              : formula_parse(op->graph,
                                              reals[2] > 0 ? "max((b - a + c - 1) / c, 0)"
                                                           : "max((a - b - c - 1) / -c, 0)",
                                              limits);
    Shape shape = {1, {count}};
    Formula body = WRITE("a + b * c", limits[0], axes_of(op, shape).at[0], limits[2]);
    give(op, stage(op, like, op->kind, shape, formula_cast(op->graph, like->type, body)));
}

void write_identity(Operation *op)
{
    give(op, input(op, 0));
}

void write_reshape(Operation *op)
{
    Node *x = input(op, 0);
    Shape shape = shape_operand(op, "shape", 1);
    bool zero_copies = !whole_attribute(op, "allowzero", 0);
    int open = -1;
    for (int i = 0; i < shape.rank; i++) {
        if (zero_copies && is_integer(shape.at[i], 0) && i < x->shape.rank)
            shape.at[i] = x->shape.at[i];
        if (open < 0 && is_integer(shape.at[i], -1))
            shape.at[open = i] = number(op, 1);
    }
    if (open >= 0)
        shape.at[open] = formula_divide(op->graph, shape_elements(op->graph, x->shape),
                                        shape_elements(op->graph, shape));
    give(op, reshaped(op, x, shape));
}

void write_flatten(Operation *op)
{
    Node *x = input(op, 0);
    int64_t given = whole_attribute(op, "axis", 1);
    int axis = given == x->shape.rank ? x->shape.rank : axis_within(op, given, x->shape.rank);
    Shape shape = {2,
                   {shape_elements(op->graph, part_of(x->shape, 0, axis)),
                    shape_elements(op->graph, part_of(x->shape, axis, x->shape.rank))}};
    give(op, reshaped(op, x, shape));
}

void write_squeeze(Operation *op)
{
    Node *x = input(op, 0);
    Formulas named = list_operand(op, "axes", 1);
    unsigned axes = axes_within(op, named, x->shape.rank);
    Shape shape = {0};
    for (int i = 0; i < x->shape.rank; i++) {
        if (named.count > 0 ? !(axes >> i & 1) : !is_integer(x->shape.at[i], 1))
            extend(op, &shape, x->shape.at[i]);
    }
    give(op, reshaped(op, x, shape));
}

void write_unsqueeze(Operation *op)
{
    Node *x = input(op, 0);
    Formulas named = list_operand(op, "axes", 1);
    unsigned axes = axes_within(op, named, x->shape.rank + named.count);
    NEED(__builtin_popcount(axes) == named.count, "it names an axis twice");
    Shape shape = {0};
    for (int old = 0; shape.rank < x->shape.rank + named.count;)
        extend(op, &shape, axes >> shape.rank & 1 ? number(op, 1) : x->shape.at[old++]);
    give(op, reshaped(op, x, shape));
}

void write_transpose(Operation *op)
{
    Node *x = input(op, 0);
    int rank = x->shape.rank;
    Formulas order = list_operand(op, "perm", -1);
    NEED(!order.items || (order.count == rank && axes_within(op, order, rank) == (1U << rank) - 1),
         "its perm is no order of %d axes", rank);
    Shape shape = x->shape;
    Shape indices = x->shape;
    for (int i = 0; i < rank; i++) {
        int from = order.items ? axis_within(op, order.items[i]->integer, rank) : rank - 1 - i;
        shape.at[i] = x->shape.at[from];
        indices.at[from] = formula_axis(op->graph, i, shape.at[i]);
    }
    give(op, stage(op, x, op->kind, shape, element_at(op, x, indices)));
}

void write_expand(Operation *op)
{
    Node *x = input(op, 0);
    Shape shape = broadcast_shapes(op, x->shape, shape_operand(op, "shape", 1));
    give(op, stage(op, x, op->kind, shape, broadcast_element(op, x, shape)));
}

void write_tile(Operation *op)
{
    Node *x = input(op, 0);
    Shape shape = shape_operand(op, "repeats", 1);
    NEED(shape.rank == x->shape.rank, "it needs a count for each of %d axes", x->shape.rank);
    for (int i = 0; i < shape.rank; i++)
        shape.at[i] = formula_multiply(op->graph, shape.at[i], x->shape.at[i]);
    Shape indices = axes_of(op, shape);
    for (int i = 0; i < shape.rank; i++)
        indices.at[i] = formula_modulo(op->graph, indices.at[i], x->shape.at[i]);
    give(op, stage(op, x, op->kind, shape, element_at(op, x, indices)));
}

/* Each text is one dimension. In the first four, `a` to `d` are the input's extents, and in the
 * rest, the result's axes. `e` is the block's side, and `f` and `g` the channels before and after.
 */
static void rearrange_blocks(Operation *op, const char *const texts[8])
{
    Node *x = input(op, 0);
    int64_t side = whole_attribute(op, "blocksize", 0);
    NEED(x->shape.rank == 4 && side > 0, "it needs four dimensions and a block size");
    Shape words = x->shape;
    Shape shape = {.rank = 4};
    Shape indices = {.rank = 4};
    words.at[4] = number(op, side);
    for (int i = 0; i < 4; i++)
        shape.at[i] = formula_parse(op->graph, texts[i], words.at);
    NEED(shape_elements(op->graph, shape) == shape_elements(op->graph, x->shape),
         "its blocks do not divide the shape %s", extents_text(op->graph, x->shape));
    words = axes_of(op, shape);
    words.at[4] = number(op, side);
    words.at[5] = x->shape.at[1];
    words.at[6] = shape.at[1];
    for (int i = 0; i < 4; i++)
        indices.at[i] = formula_parse(op->graph, texts[4 + i], words.at);
    give(op, stage(op, x, op->kind, shape, element_at(op, x, indices)));
}

void write_depth_to_space(Operation *op)
{
    const char *channel = word_attribute(op, "mode", "DCR CRD") ? "(b * e + c % e) * e + d % e"
                                                                : "(c % e * e + d % e) * g + b";
    rearrange_blocks(
        op, (const char *[]){"a", "b / (e * e)", "c * e", "d * e", "a", channel, "c / e", "d / e"});
}

void write_space_to_depth(Operation *op)
{
    rearrange_blocks(op, (const char *[]){"a", "b * e * e", "c / e", "d / e", "a", "b % f",
                                          "c * e + b / f / e", "d * e + b / f % e"});
}
