/* The passes over a graph, in their order. Each needs the graph pruned, and is followed by that. */
#pragma once

#include "graph/graph.h"

/* Runs them all. After each whose name is in `shown`, the graph's text is added to `text`; "import"
 * names the graph as it is given. */
Error graph_run_passes(Graph *graph, const Strings *shown, Text *text);

/* ---- simplify.c */

/* Writes numbers and sizes into the formulas that read them. What was learned stays a tensor.
 *
 *     x[i] * half[]  ->  x[i] * 0.5 */
void fold_scalars(Graph *graph);

/* Reads through each node that only moves elements: a reshape, transpose, slice or broadcast.
 * Widening f16 or bf16 counts as that, so such weights are stored as they are.
 *
 *     heads[h, i, d] = q[i, h * 32 + d];  heads[h, i, r] * ...  ->  q[i, h * 32 + r] * ... */
void inline_views(Graph *graph);

/* In integers.c. Has a product of quantised tensors sum their bytes, unsigned times signed, as dot
 * instructions do. The zero points and the scales are applied to the sums.
 *
 *     sum((x - z) * s * (w * t))  ->  (sum(x * w) - z * sum(w)) * (s * t) */
void multiply_integers(Graph *graph);

/* Moves a constant scale and shift of a product, as in a batch norm, into its weights and bias.
 *
 *     (sum(x * w) + b) * s + t  ->  sum(x * ws) + bst */
void fold_scales(Graph *graph);

/* Takes out of a product what does not change along its sum.
 *
 *     sum over r: e[i, r] / total[i] * v[r, j]  ->  (sum over r: e[i, r] * v[r, j]) / total[i] */
void hoist_factors(Graph *graph);

/* In tied.c. Where a table of embeddings is also a product's weights, has its rows looked up in the
 * layout that PACKING_SHARED gives those, so that the two tasks pack it to the same bytes.
 *
 *     T[id[i], j]  ->  panels[id[i] / 32, j, id[i] % 32] */
void tie_tables(Graph *graph);

/* ---- layout.c */

/* Sets each node's `order`. The axis that only a product's weights have goes innermost, so a
 * convolution gets its channels last. Any other node follows what it reads. Dimensions that a
 * reader takes as one are put side by side. Inputs and outputs stay as they are. */
void choose_layouts(Graph *graph);

/* Rids reductions of the divisions that the layouts leave in their indices: by splitting an axis of
 * the reduction, or else by a copy. */
void straighten_reductions(Graph *graph);

/* Has the parts of a concatenation stored straight into it: see `parts` and `whole`. The new rows
 * of a state are such a part. */
void place_parts(Graph *graph);

/* ---- cut.c */

/* Sets each computed node's `leader`. A task has one result. */
void cut_into_tasks(Graph *graph);
