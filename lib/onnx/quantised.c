/* Tensors of small integers, with scales and zero points. The products are written plainly, and
 * the pass multiply_integers finds them. */
#include "onnx/operator.h"

Node *learned_input(Operation *op, int place)
{
    Node *node = input(op, place);
    node->is_learned |= node->role == ROLE_CONST;
    node->known = NULL;
    return node;
}

/* A scale or a zero point of the whole tensor, of each step along the axis, or of each block. */
static Formula parameter_at(Operation *op, int place, Shape shape, int64_t axis, int64_t block)
{
    Node *node = learned_input(op, place);
    if (is_integer(shape_elements(op->graph, node->shape), 1))
        return element(op, node);
    if (block <= 0 && node->shape.rank > 1)
        return broadcast_element(op, node, shape);
    int along = axis_within(op, axis, shape.rank);
    if (block <= 0)
        return element_along(op, node, shape, along);
    Shape indices = axes_of(op, shape);
    indices.at[along] = WRITE("a / b", indices.at[along], number(op, block));
    shape.at[along] = WRITE("(a - 1) / b + 1", shape.at[along], number(op, block));
    NEED(shapes_fit(op, node->shape, shape), "%s has no element for each block", node->label);
    return element_at(op, node, indices);
}

/* The input at `place`, less the zero point at `zero` if there is one. */
static Node *centred(Operation *op, int place, int zero, int64_t axis, int64_t block)
{
    Node *codes = learned_input(op, place);
    NEED(!type_info[codes->type].is_float && type_info[codes->type].bytes <= 4 &&
             (!optional_input(op, zero) || input(op, zero)->type == codes->type),
         "it needs small integers, and a zero point of their type");
    Formula body = formula_cast(op->graph, TYPE_I32, element(op, codes));
    if (optional_input(op, zero))
        body = WRITE("a - i32(b)", body, parameter_at(op, zero, codes->shape, axis, block));
    return stage(op, &sum_like, "centred", codes->shape, body);
}

void write_dequantise(Operation *op)
{
    int64_t axis = whole_attribute(op, "axis", 1);
    int64_t block = whole_attribute(op, "block_size", 0);
    NEED(input(op, 1)->type == TYPE_F32, "its scale must be a float");
    Node *whole = centred(op, 0, 2, axis, block);
    give(op, stage(op, &float_like, "real", whole->shape,
                   WRITE("f32(a) * b", element(op, whole),
                         parameter_at(op, 1, whole->shape, axis, block))));
}

/* The cast stops at the type's limits. */
static Node *quantised(Operation *op, Node *x, const Node *like, Formula scale, Formula zero)
{
    Formula steps = WRITE("round(a / b)", element(op, converted(op, x, &float_like)), scale);
    steps = zero ? WRITE("a + f32(b)", steps, zero) : steps;
    return stage(op, like, "codes", x->shape, formula_cast(op->graph, like->type, steps));
}

void write_quantise(Operation *op)
{
    Node *x = input(op, 0);
    int64_t axis = whole_attribute(op, "axis", 1);
    int64_t block = whole_attribute(op, "block_size", 0);
    int64_t code = whole_attribute(op, "output_dtype", 0);
    bool has_zero = optional_input(op, 2);
    Node like = {.type = has_zero ? input(op, 2)->type : TYPE_U8};
    Error error = code ? onnx_type(code, &like) : success();
    NEED(!error.failed, "%s", error.message);
    NEED(!type_info[like.type].is_float && input(op, 1)->type == TYPE_F32,
         "it needs a float for a scale, and an integer for a zero point");
    give(op, quantised(op, x, &like, parameter_at(op, 1, x->shape, axis, block),
                       has_zero ? parameter_at(op, 2, x->shape, axis, block) : NULL));
}

/* The data's range always takes in 0. If that is all of it, the scale is 1. */
void write_dynamic_quantise(Operation *op)
{
    static const Node byte_like = {.type = TYPE_U8};
    Node *x = input(op, 0);
    NEED(x->type == TYPE_F32, "it needs floats");
    Formula ends[2];
    for (int i = 0; i < COUNT(ends); i++) {
        Node *end = reduce_along(op, x, i ? "highest" : "lowest", x->shape, ~0U,
                                 i ? REDUCE_MAX : REDUCE_MIN, element(op, x));
        ends[i] = WRITE(i ? "max(a, 0)" : "min(a, 0)", element(op, end));
    }
    Formula step = WRITE("a == b ? 1.0 : (b - a) / 255", ends[0], ends[1]);
    Formula zero = WRITE("u8(round(-a / b))", ends[0], step);
    give(op, quantised(op, x, &byte_like, step, zero));
    give(op, stage(op, x, "step", (Shape){0}, step));
    give(op, stage(op, &byte_like, "zero", (Shape){0}, zero));
}

/* Leaves the operator two inputs, from which their zero points have been taken. */
static void centre_factors(Operation *op, int64_t left_axis, int64_t right_axis)
{
    Node *left = centred(op, 0, 2, left_axis, 0);
    Node *right = centred(op, 1, 3, right_axis, 0);
    op->inputs.items[0] = left;
    op->inputs.items[1] = right;
    op->inputs.count = 2;
}

void write_integer_matmul(Operation *op)
{
    centre_factors(op, -2, -1);
    write_matmul(op);
}

void write_integer_conv(Operation *op)
{
    centre_factors(op, 1, 0);
    write_conv(op);
}
