/* What the passes ask about how a node reads its sources, and how those lie in memory. */
#pragma once

#include "graph/graph.h"

typedef enum {
    WORK_LIGHT,   /* it reads each element about once: elementwise, or a reduction of rows */
    WORK_PRODUCT, /* a reduction that reads elements again and again, all of them computed */
    WORK_FILTER,  /* the same with weights, or over a sliding window */
} WorkKind;

WorkKind work_of(Graph *graph, const Node *node);
/* The read of a constant that a reduction's term is a product with, or NULL. It may be
 * converted or unpacked first. */
Formula weights_of(const Node *node);
/* Whether it holds floats that are computed from bytes. */
bool is_dequantised(Graph *graph, const Node *constant);
/* A read or one fixed value, chosen by position. */
bool is_padding(Graph *graph, const Node *node);
/* If the node only makes f32 of a read of f16 or bf16, that read; else NULL. */
Formula widened_read(const Node *node);
/* The axes that are longer than 1, as bits. */
unsigned long_axes(Shape shape);
/* Whether each element of the reader reads its own one of the source, in any order of axes. */
bool reads_one_to_one(const Node *reader, Formula read);
bool read_is_affine(Graph *graph, Formula read);
/* The reader's reads of that source. */
Formulas reads_of(Graph *graph, const Node *reader, const Node *source);

/* The node that owns its memory, and how many elements into that it starts. */
Node *storage_of(Node *node);
Formula offset_of(Graph *graph, const Node *node);
/* For each of its dimensions. If `dense`, as if it lay alone and in row-major order. */
Shape strides_of(Graph *graph, Node *node, bool dense);

/* A read of memory, with its dimensions in the order of their strides and as plain as can be:
 *
 *     X[h, i, d] stored as i, h, d, read at [k / 32, i, k % 32]  ->  f32[128, 384] at [i, k]
 */
typedef struct {
    Shape extents, strides, indices;
} View;

View view_of(Graph *graph, Node *node, Shape indices, bool dense);
/* The one index for two neighbouring dimensions, if that has fewer divisions; else NULL. */
Formula join_indices(Graph *graph, Formula outer, Formula inner, Formula inner_extent);
bool view_is_dense(Graph *graph, const View *view);
