/* Operators that reduce along axes, and the norms that are made of such. */
#include "onnx/operator.h"

static unsigned axes_from(int first, int rank)
{
    return ((1U << rank) - 1) & ~((1U << first) - 1);
}

static Formula count_along(Operation *op, Shape shape, unsigned axes)
{
    for (int i = 0; i < shape.rank; i++)
        shape.at[i] = axes >> i & 1 ? shape.at[i] : number(op, 1);
    return shape_elements(op->graph, shape);
}

/* The row's text is the term. The other one finishes the result `a` of `b` terms. */
static Node *reduce_by_row(Operation *op, Node *x, unsigned axes)
{
    const Operator *row = op->row;
    Node *total = reduce_along(op, x, reducer_name(row->reducer), x->shape, axes, row->reducer,
                               WRITE(row->text, element(op, x)));
    if (!row->other_text)
        return total;
    NEED(type_info[x->type].is_float, "kiln does not support it for integers");
    return stage(op, x, op->kind, total->shape,
                 WRITE(row->other_text, element(op, total), count_along(op, x->shape, axes)));
}

static void give_reduced(Operation *op, Node *result, unsigned axes)
{
    bool keeps = whole_attribute(op, "keepdims", 1);
    Shape shape = {0};
    for (int i = 0; i < result->shape.rank; i++) {
        if (keeps || !(axes >> i & 1))
            extend(op, &shape, result->shape.at[i]);
    }
    give(op, reshaped(op, result, shape));
}

static unsigned axes_to_reduce(Operation *op)
{
    int rank = input(op, 0)->shape.rank;
    unsigned axes = axes_within(op, list_operand(op, "axes", 1), rank);
    return whole_attribute(op, "noop_with_empty_axes", 0) || axes ? axes : axes_from(0, rank);
}

void write_reduce(Operation *op)
{
    unsigned axes = axes_to_reduce(op);
    give_reduced(op, reduce_by_row(op, input(op, 0), axes), axes);
}

void write_global_pool(Operation *op)
{
    give(op, reduce_by_row(op, input(op, 0), axes_from(2, input(op, 0)->shape.rank)));
}

void write_arg(Operation *op)
{
    Node *x = input(op, 0);
    int axis = axis_within(op, whole_attribute(op, "axis", 0), x->shape.rank);
    const char *turn = whole_attribute(op, "select_last_index", 0) ? "b - 1 - a" : "a";
    Shape indices = axes_of(op, x->shape);
    indices.at[axis] = WRITE(turn, indices.at[axis], x->shape.at[axis]);
    Node *first = reduce_along(op, &index_like, op->kind, x->shape, 1U << axis, op->row->reducer,
                               element_at(op, x, indices));
    Formula found = WRITE(turn, element(op, first), x->shape.at[axis]);
    give_reduced(op, stage(op, first, "index", first->shape, found), 1U << axis);
}

void write_running_sum(Operation *op)
{
    static const char *const terms[2][2] = {{"b <= a ? c : 0", "b < a ? c : 0"},
                                            {"b >= a ? c : 0", "b > a ? c : 0"}};
    Node *x = input(op, 0);
    Formulas named = list_operand(op, "axis", 1);
    NEED(named.count == 1, "it needs one axis");
    int axis = axis_within(op, fixed_value(op, named.items[0]), x->shape.rank);
    bool backwards = whole_attribute(op, "reverse", 0);
    const char *text = terms[backwards][whole_attribute(op, "exclusive", 0) != 0];
    Shape indices = axes_of(op, x->shape);
    Formula own = indices.at[axis];
    indices.at[axis] = formula_axis(op->graph, FIRST_REDUCED, x->shape.at[axis]);
    Formula term = WRITE(text, own, indices.at[axis], element_at(op, x, indices));
    give(op, reduction(op, x, op->kind, x->shape,
                       (Definition){REDUCE_SUM, {1, {x->shape.at[axis]}}, term}));
}

Formula with_exponentials(Operation *op, Node *x, unsigned axes, const char *text)
{
    Formula peak =
        element(op, reduce_along(op, x, "peak", x->shape, axes, REDUCE_MAX, element(op, x)));
    Formula power =
        element(op, stage(op, x, "exp", x->shape, WRITE("exp(a - b)", element(op, x), peak)));
    Formula total = element(op, reduce_along(op, x, "total", x->shape, axes, REDUCE_SUM, power));
    return WRITE(text, power, total, element(op, x), peak);
}

/* Before opset 13 it takes all the axes from its own on. */
void write_softmax(Operation *op)
{
    Node *x = input(op, 0);
    int axis = axis_within(op, whole_attribute(op, "axis", op->opset < 13 ? 1 : -1), x->shape.rank);
    unsigned axes = op->opset < 13 ? axes_from(axis, x->shape.rank) : 1U << axis;
    give(op, stage(op, x, op->kind, x->shape, with_exponentials(op, x, axes, op->row->text)));
}

void write_log_sum_exp(Operation *op)
{
    Node *x = input(op, 0);
    unsigned axes = axes_to_reduce(op);
    Shape shape = x->shape;
    for (int i = 0; i < shape.rank; i++)
        shape.at[i] = axes >> i & 1 ? number(op, 1) : shape.at[i];
    Formula body = with_exponentials(op, x, axes, "abs(d) == inf ? d : log(b) + d");
    give_reduced(op, stage(op, x, op->kind, shape, body), axes);
}

/* 1 / the root of the mean square of `value` and epsilon. */
static Node *inverse_root(Operation *op, const Node *x, unsigned axes, Formula value)
{
    Node *squares =
        reduce_along(op, x, "squares", x->shape, axes, REDUCE_SUM, WRITE("a * a", value));
    return stage(op, x, "inverse", squares->shape,
                 WRITE("rsqrt(a / b + c)", element(op, squares), count_along(op, x->shape, axes),
                       real_attribute(op, "epsilon", op->row->is_microsoft ? 1e-12F : 1e-5F)));
}

/* Gives the mean and the inverse deviation too. */
static Formula standardised(Operation *op, Node *x, unsigned axes, Node *moments[2])
{
    Node *total = reduce_along(op, x, "total", x->shape, axes, REDUCE_SUM, element(op, x));
    moments[0] = stage(op, x, "mean", total->shape,
                       WRITE("a / b", element(op, total), count_along(op, x->shape, axes)));
    Formula centred = WRITE("a - b", element(op, x), element(op, moments[0]));
    moments[1] = inverse_root(op, x, axes, centred);
    return WRITE("a * b", centred, element(op, moments[1]));
}

static unsigned last_axes(Operation *op)
{
    int rank = input(op, 0)->shape.rank;
    return axes_from(axis_within(op, whole_attribute(op, "axis", -1), rank), rank);
}

void write_layer_norm(Operation *op)
{
    Node *x = input(op, 0);
    Node *moments[2];
    Formula body = WRITE("a * b", standardised(op, x, last_axes(op), moments),
                         broadcast_element(op, like_input(op, 1), x->shape));
    if (optional_input(op, 2))
        body = WRITE("a + b", body, broadcast_element(op, like_input(op, 2), x->shape));
    give(op, stage(op, x, "norm", x->shape, body));
    give(op, moments[0]);
    give(op, moments[1]);
}

static void give_rms_norm(Operation *op, Node *x, int gain)
{
    Node *inverse = inverse_root(op, x, last_axes(op), element(op, x));
    give(op, stage(op, x, "norm", x->shape,
                   WRITE("a * b * c", element(op, x), element(op, inverse),
                         broadcast_element(op, like_input(op, gain), x->shape))));
}

void write_rms_norm(Operation *op)
{
    give_rms_norm(op, input(op, 0), 1);
}

/* Of the sum of two inputs and a bias, which is the fourth output. */
void write_skip_rms_norm(Operation *op)
{
    Node *x = input(op, 0);
    Formula body =
        WRITE("a + b", element(op, x), broadcast_element(op, like_input(op, 1), x->shape));
    if (optional_input(op, 3))
        body = WRITE("a + b", body, broadcast_element(op, like_input(op, 3), x->shape));
    Node *sum = stage(op, x, "add", x->shape, body);
    give_rms_norm(op, sum, 2);
    give(op, NULL);
    give(op, NULL);
    give(op, sum);
}

/* The row's text names the attribute that counts the groups. Without one, each channel is a group.
 * In opset 18 the scale and the bias are by group. */
void write_group_norm(Operation *op)
{
    Node *x = input(op, 0);
    NEED(x->shape.rank >= 2, "it needs channels");
    Formula groups =
        op->row->text ? number(op, whole_attribute(op, op->row->text, 1)) : x->shape.at[1];
    Formula width = op->row->text ? WRITE("a / b", x->shape.at[1], groups) : number(op, 1);
    Shape shape = {3, {x->shape.at[0], groups, width}};
    for (int i = 2; i < x->shape.rank; i++)
        extend(op, &shape, x->shape.at[i]);
    Node *moments[2];
    Formula body = standardised(op, reshaped(op, x, shape), axes_from(2, shape.rank), moments);
    Formula factors[2];
    for (int i = 0; i < COUNT(factors); i++) {
        Node *list = like_input(op, 1 + i);
        bool by_group = shape_elements(op->graph, list->shape) == groups;
        list = reshaped(op, list,
                        (Shape){3, {number(op, 1), groups, by_group ? number(op, 1) : width}});
        factors[i] = element(op, list);
    }
    Node *result = stage(op, x, "norm", shape, WRITE("a * b + c", body, factors[0], factors[1]));
    give(op, reshaped(op, result, x->shape));
}

void write_batch_norm(Operation *op)
{
    Node *x = input(op, 0);
    NEED(!whole_attribute(op, "training_mode", 0) && whole_attribute(op, "spatial", 1),
         "kiln does not train");
    Shape channels = input(op, 1)->shape;
    Formula lists[4];
    for (int i = 0; i < COUNT(lists); i++)
        lists[i] = element_along(op, converted(op, input(op, 1 + i), x), channels, 0);
    Node *scale =
        stage(op, x, "scale", channels,
              WRITE("a / sqrt(b + c)", lists[0], lists[3], real_attribute(op, "epsilon", 1e-5F)));
    Node *shift =
        stage(op, x, "shift", channels, WRITE("a - b * c", lists[1], lists[2], element(op, scale)));
    Node *scaled = stage(op, x, "scaled", x->shape,
                         WRITE("a * b", element(op, x), element_along(op, scale, x->shape, 1)));
    give(op, stage(op, x, "biased", x->shape,
                   WRITE("a + b", element(op, scaled), element_along(op, shift, x->shape, 1))));
}

void write_lp_norm(Operation *op)
{
    Node *x = input(op, 0);
    unsigned axes = 1U << axis_within(op, whole_attribute(op, "axis", -1), x->shape.rank);
    int64_t p = whole_attribute(op, "p", 2);
    NEED(p == 1 || p == 2, "p must be 1 or 2");
    Node *total = reduce_along(op, x, "total", x->shape, axes, REDUCE_SUM,
                               WRITE(p == 1 ? "abs(a)" : "a * a", element(op, x)));
    give(op, stage(op, x, "norm", x->shape,
                   WRITE(p == 1 ? "b == 0 ? 0 : a / b" : "b == 0 ? 0 : a / sqrt(b)", element(op, x),
                         element(op, total))));
}
