/* Elements of a tensor from its definition. A row runs across elements, or, where that reads
 * memory in order or there are few elements, along the innermost axis of the reduction. */
#include "base/integer.h"
#include "workload/reference/evaluator.h"

void rows_of_offsets(Evaluator *evaluator, const int64_t *extents, int rank, const int64_t *offsets,
                     int count, Row **rows)
{
    int64_t at[MAX_RANK] = {0};
    for (int d = 0; d < rank; d++)
        rows[d] = row_new(evaluator, true);
    for (int lane = 0; rank > 0 && lane < count; lane++) {
        bool next = lane > 0 && offsets[lane] == offsets[lane - 1] + 1;
        if (!next || ++at[rank - 1] == extents[rank - 1]) {
            int64_t rest = offsets[lane];
            for (int d = rank - 1; d >= 0; rest /= extents[d--])
                at[d] = rest % extents[d];
        }
        for (int d = 0; d < rank; d++) {
            rows[d]->lanes[lane].whole = (Span){at[d], at[d]};
            rows[d]->uniform &= at[d] == rows[d]->lanes[0].whole.low;
        }
    }
}

/* The largest extent of a reduction in any lane. A fold whose extent is in doubt could
 * come to anything. */
static int64_t longest_extent(const Row *extent, int count, const Mask *mask, Fold *folds)
{
    int64_t longest = 0;
    for (int lane = 0; lane < count; lane++) {
        Span range = lane_of(extent, lane)->whole;
        if (mask_at(mask, lane) == NEVER)
            continue;
        folds[lane].unknown |= range.low != range.high && range.high > 0;
        longest = larger(longest, range.low);
    }
    return longest;
}

static void fold_along(Evaluator *evaluator, const Points *outer, int axis, int64_t extent,
                       Fold *fold)
{
    Points points = *outer;
    Row *row = points.axes[axis] = row_new(evaluator, false);
    for (int64_t start = 0; start < extent && !evaluator->fault.failed; start += LANES) {
        points.count = (int)smaller(LANES, extent - start);
        for (int lane = 0; lane < points.count; lane++)
            row->lanes[lane].whole = (Span){start + lane, start + lane};
        Row *terms = evaluate_body(evaluator, &points, NULL);
        fold_row(evaluator, points.tensor, fold, 0, terms, points.count, NULL);
        row_release(evaluator, terms);
    }
    row_release(evaluator, row);
}

/* Runs the reduction's loops from `axis` inwards. With one lane, the last of them becomes a row. */
static void reduce(Evaluator *evaluator, Points *points, int axis, const Mask *mask, Fold *folds)
{
    const Tensor *tensor = points->tensor;
    int axis_count = tensor->rank + tensor->reduce_rank;
    if (axis == axis_count) {
        Row *terms = evaluate_body(evaluator, points, mask);
        fold_row(evaluator, tensor, folds, 1, terms, points->count, mask);
        row_release(evaluator, terms);
        return;
    }
    Row *extent = evaluate_row(evaluator, points, tensor->axes[axis].extent, mask);
    int64_t longest = longest_extent(extent, points->count, mask, folds);
    if (points->count == 1 && axis == axis_count - 1) {
        fold_along(evaluator, points, axis, longest, folds);
        longest = 0;
    }
    Mask inner = {.most = SURELY};
    for (int64_t step = 0; step < longest && !evaluator->fault.failed; step++) {
        for (int lane = 0; !extent->uniform && lane < points->count; lane++)
            inner.lanes[lane] = step < extent->lanes[lane].whole.low ? mask_at(mask, lane) : NEVER;
        points->axes[axis] = row_of_whole(evaluator, step);
        reduce(evaluator, points, axis + 1, extent->uniform ? mask : &inner, folds);
        row_release(evaluator, points->axes[axis]);
    }
    row_release(evaluator, extent);
}

/* How many more reads run through memory in order along `axis` than jump about. */
static int order_along(const Expr *expr, int axis)
{
    int score = 0;
    if (expr->kind == EXPR_READ && (axes_used(expr) >> axis & 1))
        return axes_used(expr->operands[expr->count - 1]) >> axis & 1 ? 1 : -1;
    for (int i = 0; i < expr->count; i++)
        score += order_along(expr->operands[i], axis);
    return score;
}

static bool runs_along_reduction(const Tensor *tensor, const StagePlan *stage, int count)
{
    int last = tensor->rank + tensor->reduce_rank - 1;
    if (tensor->reducer == REDUCE_NONE)
        return false;
    if (count < 32)
        return stage->extents[last] > count;
    return stage->extents[last] >= 64 && order_along(tensor->body, last) > 0;
}

static void evaluate_reduction(Evaluator *evaluator, Points *points, Interval *values)
{
    /* On the heap, since stages computed on demand nest as deep as the workload is long. */
    Arena scratch = {0};
    Fold single;
    Fold *folds = points->count == 1 ? &single : NEW_ARRAY(&scratch, Fold, points->count);
    int count = points->count;
    for (int lane = 0; lane < count; lane++)
        folds[lane] = fold_start(points->tensor);
    reduce(evaluator, points, points->tensor->rank, NULL, folds);
    for (int lane = 0; lane < count; lane++)
        values[lane] = fold_finish(evaluator, points->tensor, &folds[lane]);
    arena_free(&scratch);
}

void evaluate_elements(Evaluator *evaluator, int tensor, const int64_t *offsets, int count,
                       Interval *values)
{
    const StagePlan *stage = &evaluator->stages[tensor];
    const Tensor *definition = &evaluator->workload->tensors.items[tensor];
    if (count > 1 && runs_along_reduction(definition, stage, count)) {
        for (int i = 0; i < count; i++)
            evaluate_elements(evaluator, tensor, &offsets[i], 1, &values[i]);
        return;
    }
    Points points = {.tensor = definition, .count = count};
    rows_of_offsets(evaluator, stage->extents, definition->rank, offsets, count, points.axes);
    if (definition->reducer == REDUCE_NONE) {
        Row *row = evaluate_body(evaluator, &points, NULL);
        for (int lane = 0; lane < count; lane++)
            values[lane] = *lane_of(row, lane);
        row_release(evaluator, row);
    } else {
        evaluate_reduction(evaluator, &points, values);
    }
    for (int d = 0; d < definition->rank; d++)
        row_release(evaluator, points.axes[d]);
}
