/* Histograms. In `sum over i: key[i] == b`, a term is 0 in every bin but the one that its key
 * names, so it is evaluated for that bin alone: N terms in place of N for each bin. */
#include "base/integer.h"
#include "workload/reference/evaluator.h"

#include <stdlib.h>

static bool is_axis(const Expr *expr, int axis, int64_t extent)
{
    if (expr->kind == EXPR_CAST && !type_info[expr->type].is_float &&
        extent - 1 <= type_info[expr->type].highest)
        return is_axis(expr->operands[0], axis, extent);
    return expr->kind == EXPR_AXIS && expr->index == axis;
}

/* Looks for an integer that `axis` must equal for the expression not to be 0. */
static bool find_key(const Expr *expr, int axis, int64_t extent, const Expr **key)
{
    Expr *const *operands = expr->operands;
    if (expr->kind == EXPR_CAST || (expr->kind == EXPR_SELECT && tree_is_constant(operands[2]) &&
                                    tree_constant(operands[2]) == 0))
        return find_key(operands[0], axis, extent, key);
    /* A float times 0 may be NaN. */
    bool needs_both =
        expr->op == OP_BOTH || (expr->op == OP_MUL && !type_info[expr->type].is_float);
    for (int i = 0; expr->kind == EXPR_APPLY && i < expr->count; i++) {
        if (needs_both && find_key(operands[i], axis, extent, key))
            return true;
        if (expr->op == OP_EQ && is_axis(operands[i], axis, extent) &&
            !(axes_used(operands[1 - i]) >> axis & 1)) {
            *key = operands[1 - i];
            return true;
        }
    }
    return false;
}

Tally find_tally(const Tensor *tensor, const StagePlan *stage)
{
    Tally tally = {0};
    int64_t most_bins = 1;
    for (int d = 0; tensor->reducer == REDUCE_SUM && stage->rectangular && d < tensor->rank; d++) {
        if (stage->extents[d] > most_bins &&
            find_key(tensor->body, d, stage->extents[d], &tally.key)) {
            tally.axis = d;
            most_bins = stage->extents[d];
        }
    }
    return tally;
}

/* Adds a row of terms to their bins. A key that is in doubt names several. */
static void add_terms(Evaluator *evaluator, const StagePlan *stage, Points *points, Fold *bins)
{
    int axis = stage->tally.axis;
    /* A condition may keep a kernel from the key, so only the term can show a bad index. */
    Mask perhaps = {.most = PERHAPS};
    for (int lane = 0; lane < points->count; lane++)
        perhaps.lanes[lane] = PERHAPS;
    Row *keys = evaluate_row(evaluator, points, stage->tally.key, &perhaps);
    Row *bin = points->axes[axis] = row_new(evaluator, false);
    for (int64_t step = 0;; step++) {
        Mask mask = {.most = NEVER};
        for (int lane = 0; lane < points->count; lane++) {
            Span key = lane_of(keys, lane)->whole;
            int64_t first = smaller(larger(key.low, 0), stage->extents[axis]);
            bool named = first + step <= smaller(key.high, stage->extents[axis] - 1);
            bin->lanes[lane].whole = named ? (Span){first + step, first + step} : (Span){0, 0};
            mask.lanes[lane] = named ? SURELY : NEVER;
            mask.most = named ? SURELY : mask.most;
        }
        if (mask.most == NEVER)
            break;
        Row *terms = evaluate_body(evaluator, points, &mask);
        for (int lane = 0; lane < points->count; lane++) {
            if (mask.lanes[lane] == SURELY)
                fold_term(evaluator, points->tensor, &bins[bin->lanes[lane].whole.low],
                          lane_of(terms, lane));
        }
        row_release(evaluator, terms);
    }
    row_release(evaluator, bin);
    row_release(evaluator, keys);
}

/* Fills the bins whose first is the element at `first`. */
static void fill_bins(Evaluator *evaluator, const Tensor *tensor, const StagePlan *stage,
                      int64_t first, Fold *bins)
{
    int rank = tensor->rank;
    int64_t terms = 1;
    for (int r = 0; r < tensor->reduce_rank; r++)
        terms *= stage->extents[rank + r];
    Points points = {.tensor = tensor};
    rows_of_offsets(evaluator, stage->extents, rank, &first, 1, points.axes);
    row_release(evaluator, points.axes[stage->tally.axis]);
    for (int64_t start = 0; start < terms && !evaluator->fault.failed; start += LANES) {
        int64_t offsets[LANES];
        points.count = (int)smaller(LANES, terms - start);
        for (int lane = 0; lane < points.count; lane++)
            offsets[lane] = start + lane;
        rows_of_offsets(evaluator, stage->extents + rank, tensor->reduce_rank, offsets,
                        points.count, points.axes + rank);
        add_terms(evaluator, stage, &points, bins);
        for (int r = 0; r < tensor->reduce_rank; r++)
            row_release(evaluator, points.axes[rank + r]);
    }
    for (int d = 0; d < rank; d++) {
        if (d != stage->tally.axis)
            row_release(evaluator, points.axes[d]);
    }
}

bool evaluate_tally(Evaluator *evaluator, int index)
{
    const Tensor *tensor = &evaluator->workload->tensors.items[index];
    const StagePlan *stage = &evaluator->stages[index];
    int64_t count = stage->extents[stage->tally.axis];
    int64_t stride = 1;
    for (int d = stage->tally.axis + 1; d < tensor->rank; d++)
        stride *= stage->extents[d];
    Fold *bins = calloc((size_t)count, sizeof *bins);
    if (!bins)
        return false;
    for (int64_t line = 0; line < stage->elements / count; line++) {
        int64_t first = (line / stride * stride * count) + (line % stride);
        for (int64_t bin = 0; bin < count; bin++)
            bins[bin] = fold_start(tensor);
        fill_bins(evaluator, tensor, stage, first, bins);
        for (int64_t bin = 0; bin < count; bin++)
            stage->values[first + (bin * stride)] = fold_finish(evaluator, tensor, &bins[bin]);
    }
    free(bins);
    return true;
}
