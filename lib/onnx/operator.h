/* What an operator's function works with. It defines its results as nodes of the graph:
 *
 *     Node *x = input(op, 0);
 *     give(op, stage(op, x, "relu", x->shape, WRITE("max(a, 0)", element(op, x))));
 *
 * To add an operator, write such a function and give it a row in table.c. */
#pragma once

#include "graph/graph.h"
#include "onnx/file.h"

#include <setjmp.h>

typedef struct Operation Operation;

typedef struct {
    const char *name;
    void (*write)(Operation *op);
    /* For the functions that serve several operators. Each says what these mean to it. */
    const char *text, *other_text;
    struct {
        const char *name;
        float otherwise;
    } numbers[2];
    Reducer reducer;
    bool moves;          /* it computes nothing, and so takes f16 and bf16 as they are */
    bool takes_nibbles;  /* weights of int4 and uint4, which it sees as bytes */
    bool is_microsoft;   /* it is of the domain com.microsoft */
    const char *ignored; /* attributes that have no bearing on inference, between spaces */
} Operator;

/* NULL if there is none. */
const Operator *find_operator(const char *domain, const char *name);

struct Operation {
    Graph *graph;
    const Operator *row;
    const OnnxFile *file;
    int64_t opset;
    const char *label, *kind;                      /* for its nodes */
    Nodes inputs;                                  /* NULL where one is left out */
    LIST(const Onnx__AttributeProto *) attributes; /* those not yet asked for */
    int wanted;                                    /* how many outputs it lists */
    Nodes outputs;
    jmp_buf escape;
    Error refusal;
    bool blames_sizes; /* a refusal now would be due to run-time sizes */
};

/* Leaves the operator's function, so that every line of one may assume that those before it went
 * well. All memory is the graph's, so nothing is lost. */
_Noreturn void refuse(Operation *op, const char *format, ...) PRINTF_LIKE(2, 3);
#define NEED(condition, ...) ((condition) ? (void)0 : refuse(op, __VA_ARGS__))

/* ---- Operands. */

Node *input(Operation *op, int place);
Node *optional_input(const Operation *op, int place);
/* One that has the type of the first. */
Node *like_input(Operation *op, int place);
/* In indexing.c: the second, which must hold indices. */
Node *index_input(Operation *op);
/* In quantised.c: one whose values stay out of every task however few they are, as weights do. */
Node *learned_input(Operation *op, int place);
/* Elements that must be known before the network runs, such as a shape. */
Formulas known_values(Operation *op, Node *node);
int64_t fixed_value(Operation *op, Formula value);

/* An attribute that is not asked for is refused, since it might change the result. */
const Onnx__AttributeProto *attribute(Operation *op, const char *name);
int64_t whole_attribute(Operation *op, const char *name, int64_t otherwise);
Formula real_attribute(Operation *op, const char *name, float otherwise);
/* Its place among the words between spaces, of which the first is the default. */
int word_attribute(Operation *op, const char *name, const char *words);
/* An attribute, or in later opsets an input, unless `place` is -1. `items` is NULL without both. */
Formulas list_operand(Operation *op, const char *name, int place);

/* From 0, where a negative one counts from the end. */
int axis_within(Operation *op, int64_t axis, int rank);
unsigned axes_within(Operation *op, Formulas axes, int rank);

/* ---- Formulas. */

#define WRITE(...) FORMULA(op->graph, __VA_ARGS__)

static inline Formula number(const Operation *op, int64_t value)
{
    return formula_integer(op->graph, value);
}

static inline Shape axes_of(const Operation *op, Shape shape)
{
    return shape_axes(op->graph, shape, 0);
}

static inline Formula element_at(const Operation *op, Node *node, Shape indices)
{
    return formula_read(op->graph, node, indices);
}

/* At its own axes, so also where a reader has more steps along those that are 1 here. */
static inline Formula element(const Operation *op, Node *node)
{
    return node_read(op->graph, node);
}

void extend(Operation *op, Shape *shape, Formula last);
Shape part_of(Shape shape, int first, int end);
/* For extents that must be equal. Where they are not, the next reading of the file may make them.
 */
bool extents_fit(Operation *op, Formula left, Formula right);
bool shapes_fit(Operation *op, Shape left, Shape right);
Shape broadcast_shapes(Operation *op, Shape left, Shape right);
Formula broadcast_element(Operation *op, Node *node, Shape shape);
/* Of a list that has an element for each step of the axis. */
Formula element_along(Operation *op, Node *list, Shape shape, int axis);
/* An index that counts from the end if it is negative. */
Formula wrapped_index(Operation *op, Formula index, Formula extent);

/* ---- Results. Each has the type of `like`. */

extern const Node truth_like, index_like, sum_like, float_like;

Node *reduction(Operation *op, const Node *like, const char *kind, Shape shape,
                Definition definition);
Node *stage(Operation *op, const Node *like, const char *kind, Shape shape, Formula body);
/* Reduces a formula of the axes of `shape` along some of them, whose extents become 1. */
Node *reduce_along(Operation *op, const Node *like, const char *kind, Shape shape, unsigned axes,
                   Reducer reducer, Formula term);
Node *reshaped(Operation *op, Node *node, Shape shape);
/* In indexing.c. */
Node *concatenated(Operation *op, Node *const *parts, int count, int axis);
Node *converted(Operation *op, Node *node, const Node *like);
/* The f16 or bf16 node that this one is converted from, or else itself. */
Node *as_stored(Node *node);
/* In reductions.c. In `text`, a = exp(c - d), b is the sum of those along the axes, c is the input
 * and d its maximum. */
Formula with_exponentials(Operation *op, Node *x, unsigned axes, const char *text);
Node *constant_list(Operation *op, Type type, const void *elements, int64_t count);
/* NULL passes over an output that kiln does not have. */
void give(Operation *op, Node *result);

typedef void OperatorWriter(Operation *op);

/* elementwise.c */
OperatorWriter write_arithmetic, write_test, write_variadic, write_where, write_cast, write_clip,
    write_power, write_modulo, write_gelu, write_is_nan, write_is_inf, write_dropout;
/* shapes.c */
OperatorWriter write_constant, write_filled, write_shape, write_size, write_range, write_identity,
    write_reshape, write_flatten, write_squeeze, write_unsqueeze, write_transpose, write_expand,
    write_tile, write_depth_to_space, write_space_to_depth;
/* indexing.c */
OperatorWriter write_slice, write_split, write_concat, write_pad, write_triangle, write_gather,
    write_gather_elements, write_gather_nd, write_scatter_elements, write_scatter_nd;
/* reductions.c */
OperatorWriter write_reduce, write_global_pool, write_arg, write_running_sum, write_softmax,
    write_log_sum_exp, write_layer_norm, write_rms_norm, write_skip_rms_norm, write_group_norm,
    write_batch_norm, write_lp_norm;
/* products.c */
OperatorWriter write_matmul, write_gemm, write_einsum;
/* attention.c */
OperatorWriter write_attention, write_rotary_embedding, write_group_query_attention;
/* quantised.c */
OperatorWriter write_quantise, write_dequantise, write_dynamic_quantise, write_integer_matmul,
    write_integer_conv;
/* blocks.c */
OperatorWriter write_block_matmul, write_gather_blocks;
/* windows.c */
OperatorWriter write_conv, write_conv_transpose, write_max_pool, write_average_pool, write_lrn;
/* resize.c */
OperatorWriter write_resize;
