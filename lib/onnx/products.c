/* Products of matrices, and of tensors in general. */
#include "onnx/operator.h"

#include <ctype.h>

/* The operand's element at (row, column) of each matrix of the batch. A vector has one of them. */
static Formula matrix_element(Operation *op, Node *operand, int batch_rank, Formula row,
                              Formula column, Formula along)
{
    Shape indices = operand->shape;
    int own = indices.rank - 2;
    for (int i = 0; i < own; i++)
        indices.at[i] = formula_axis(op->graph, batch_rank - own + i, indices.at[i]);
    if (own >= 0)
        indices.at[own] = row;
    indices.at[own + 1] = own >= 0 ? column : along;
    return element_at(op, operand, indices);
}

static Node *product_of(Operation *op, Node *left, Node *right)
{
    Shape a = left->shape;
    Shape b = right->shape;
    NEED(a.rank > 0 && b.rank > 0 &&
             extents_fit(op, a.at[a.rank - 1], b.at[b.rank - 1 - (b.rank > 1)]),
         "the shapes %s and %s do not fit", extents_text(op->graph, a), extents_text(op->graph, b));
    Shape shape = broadcast_shapes(op, part_of(a, 0, a.rank - 2), part_of(b, 0, b.rank - 2));
    int batch_rank = shape.rank;
    if (a.rank > 1)
        extend(op, &shape, a.at[a.rank - 2]);
    if (b.rank > 1)
        extend(op, &shape, b.at[b.rank - 1]);
    Shape axes = axes_of(op, shape);
    Formula k = formula_axis(op->graph, FIRST_REDUCED, a.at[a.rank - 1]);
    Formula term = WRITE(
        "a * b", matrix_element(op, left, batch_rank, a.rank > 1 ? axes.at[batch_rank] : k, k, k),
        matrix_element(op, right, batch_rank, k, b.rank > 1 ? axes.at[axes.rank - 1] : k, k));
    return reduction(op, left, "matmul", shape,
                     (Definition){REDUCE_SUM, {1, {a.at[a.rank - 1]}}, term});
}

void write_matmul(Operation *op)
{
    give(op, product_of(op, input(op, 0), like_input(op, 1)));
}

static Node *scaled_by(Operation *op, Node *node, const char *name)
{
    Formula factor = real_attribute(op, name, 1);
    NEED(factor->real == 1 || type_info[node->type].is_float, "kiln cannot scale integers by %s",
         name);
    return factor->real == 1
               ? node
               : stage(op, node, "scaled", node->shape, WRITE("a * b", element(op, node), factor));
}

void write_gemm(Operation *op)
{
    Node *a = input(op, 0);
    Node *b = like_input(op, 1);
    NEED(a->shape.rank == 2 && b->shape.rank == 2, "it needs two matrices");
    int turned[] = {whole_attribute(op, "transA", 0) != 0, whole_attribute(op, "transB", 0) != 0};
    Formula depth = a->shape.at[!turned[0]];
    NEED(extents_fit(op, depth, b->shape.at[turned[1]]), "the shapes %s and %s do not fit",
         extents_text(op->graph, a->shape), extents_text(op->graph, b->shape));
    Shape shape = {2, {a->shape.at[turned[0]], b->shape.at[!turned[1]]}};
    Shape left = axes_of(op, shape);
    Shape right = left;
    left.at[turned[0]] = right.at[0];
    right.at[!turned[1]] = right.at[1];
    left.at[!turned[0]] = right.at[turned[1]] = formula_axis(op->graph, FIRST_REDUCED, depth);
    Formula term = WRITE("a * b", element_at(op, a, left), element_at(op, b, right));
    Node *result = scaled_by(
        op, reduction(op, a, "matmul", shape, (Definition){REDUCE_SUM, {1, {depth}}, term}),
        "alpha");
    if (optional_input(op, 2)) {
        Formula bias = broadcast_element(op, scaled_by(op, like_input(op, 2), "beta"), shape);
        result = stage(op, a, "add", shape, WRITE("a + b", element(op, result), bias));
    }
    attribute(op, "beta");
    give(op, result);
}

/* The dimensions under "..." get the labels from 1 up, counted from the last. */
enum { LABELS = 128 };

static const char *spell_out(Operation *op, const char *labels, int rank)
{
    const char *dots = strstr(labels, "...");
    int hidden = dots ? rank - ((int)strlen(labels) - 3) : 0;
    NEED(hidden >= 0 && hidden <= MAX_RANK, "its equation does not suit its inputs");
    Text text = {.arena = op->graph->arena};
    for (const char *label = labels; *label; label += label == dots ? 3 : 1) {
        NEED(label == dots || isalpha((unsigned char)*label), "its equation cannot be read");
        for (int i = label == dots ? hidden : 1; i > 0; i--)
            text_add(&text, "%c", label == dots ? i : *label);
    }
    return text_string(&text);
}

/* Without an arrow, the result has the dots, and then each letter that comes once. */
static const char *result_labels(Operation *op, const char *given, const int uses[LABELS])
{
    int hidden = 0;
    while (hidden < MAX_RANK && uses[hidden + 1])
        hidden++;
    Text text = {.arena = op->graph->arena};
    text_add(&text, "%s", given ? given : "...");
    for (int label = 'A'; label < LABELS && !given; label++)
        text_add(&text, "%.*s", uses[label] == 1, (char[]){(char)label, 0});
    return spell_out(op, text_string(&text), hidden + (int)text.length - 3);
}

void write_einsum(Operation *op)
{
    const Onnx__AttributeProto *equation = attribute(op, "equation");
    NEED(equation && input(op, 0) && op->inputs.count <= MAX_RANK,
         "it needs an equation of a few inputs");
    char *rest = arena_alloc(op->graph->arena, equation->s.len + 1);
    for (size_t i = 0, kept = 0; i < equation->s.len; i++) {
        if (equation->s.data[i] != ' ')
            rest[kept++] = (char)equation->s.data[i];
    }
    char *arrow = strstr(rest, "->");
    if (arrow)
        *arrow = '\0';
    const char *labels[MAX_RANK];
    int count = op->inputs.count;
    Formula extents[LABELS] = {0};
    int uses[LABELS] = {0};
    for (int i = 0; i < count; i++) {
        Shape shape = like_input(op, i)->shape;
        labels[i] = rest ? spell_out(op, strsep(&rest, ","), shape.rank) : NULL;
        NEED(labels[i] && (int)strlen(labels[i]) == shape.rank,
             "its equation does not suit its inputs");
        for (int d = 0; d < shape.rank; d++) {
            int label = (unsigned char)labels[i][d];
            Shape known = {uses[label]++ > 0, {extents[label]}};
            extents[label] = broadcast_shapes(op, known, part_of(shape, d, d + 1)).at[0];
        }
    }
    Formula axes[LABELS] = {0};
    Shape shape = {0};
    Definition sum = {.reducer = REDUCE_SUM};
    for (const char *next = result_labels(op, arrow ? arrow + 2 : NULL, uses); *next; next++) {
        int label = (unsigned char)*next;
        NEED(uses[label] && !axes[label], "its equation does not suit its inputs");
        extend(op, &shape, extents[label]);
        axes[label] = formula_axis(op->graph, shape.rank - 1, extents[label]);
    }
    for (int i = 0; i < count; i++) {
        Shape indices = input(op, i)->shape;
        for (int d = 0; d < indices.rank; d++) {
            int label = (unsigned char)labels[i][d];
            if (!axes[label]) {
                extend(op, &sum.over, extents[label]);
                axes[label] =
                    formula_axis(op->graph, FIRST_REDUCED + sum.over.rank - 1, extents[label]);
            }
            indices.at[d] = is_integer(indices.at[d], 1) ? number(op, 0) : axes[label];
        }
        Formula factor = element_at(op, input(op, i), indices);
        sum.body = sum.body ? WRITE("a * b", sum.body, factor) : factor;
    }
    give(op, reduction(op, input(op, 0), op->kind, shape, sum));
}
