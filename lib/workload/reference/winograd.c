/* The error of Winograd's method. It mixes all the data under a tile of outputs, so each element
 * that a window reads counts as off by a share of the largest that any such tile holds. */
#include "workload/reference/evaluator.h"

#include <float.h>
#include <stdlib.h>

/* A tile has at most 6 points a side. */
enum { REACH = 5 };

/* How far the transforms along one side can magnify a rounding. */
static const double GROWTH = 8;

/* A read's offset at the first point, but one step along `axis` unless that is -1. */
static int64_t offset_at(Evaluator *evaluator, const Tensor *reader, const Expr *read, int axis)
{
    Points points = {.tensor = reader, .count = 1};
    int axes = reader->rank + reader->reduce_rank;
    for (int i = 0; i < axes; i++)
        points.axes[i] = row_of_whole(evaluator, i == axis);
    uint64_t offset = 0;
    for (int d = 0; d < read->count; d++) {
        Row *index = evaluate_row(evaluator, &points, read->operands[d], NULL);
        offset = (offset * (uint64_t)evaluator->stages[read->index].extents[d]) +
                 (uint64_t)index->lanes[0].whole.low;
        row_release(evaluator, index);
    }
    for (int i = 0; i < axes; i++)
        row_release(evaluator, points.axes[i]);
    return (int64_t)offset;
}

/* An axis slides if the read moves along it as it does along one of the reduction's. */
static void find_in(Evaluator *evaluator, const Tensor *reader, const StagePlan *stage,
                    const Expr *expr)
{
    unsigned index_uses = 0;
    for (int i = 0; i < expr->count; i++) {
        find_in(evaluator, reader, stage, expr->operands[i]);
        index_uses |= tree_uses(expr->operands[i]);
    }
    if (expr->kind != EXPR_READ || !type_info[expr->type].is_float || (index_uses & USES_DATA))
        return;
    int axes = reader->rank + reader->reduce_rank;
    uint64_t origin = (uint64_t)offset_at(evaluator, reader, expr, -1);
    int64_t strides[MAX_AXES] = {0};
    double terms = 1;
    for (int i = 0; i < axes; i++) {
        strides[i] = (int64_t)((uint64_t)offset_at(evaluator, reader, expr, i) - origin);
        terms *= i < reader->rank ? 1 : (double)stage->extents[i];
    }
    int64_t elements = evaluator->stages[expr->index].elements;
    Window window = {expr, .share = precision_of(reader->body->type).epsilon * (16 + sqrt(terms))};
    for (int i = 0; i < reader->rank; i++) {
        bool slides = false;
        for (int tap = reader->rank; tap < axes; tap++)
            slides |= strides[i] != 0 && strides[i] == strides[tap] && stage->extents[tap] > 1;
        if (slides && stage->extents[i] > 1 && strides[i] < elements && strides[i] > -elements) {
            window.strides[window.count++] = strides[i];
            window.share *= GROWTH;
        }
    }
    if (window.count == 0)
        return;
    window.peaks = calloc((size_t)(elements * (window.count + 1)), sizeof *window.peaks);
    PUSH(&evaluator->arena, evaluator->windows, window);
}

void find_windows_read(Evaluator *evaluator)
{
    for (int t = 0; t < evaluator->workload->tensors.count; t++) {
        const Tensor *tensor = &evaluator->workload->tensors.items[t];
        if (tensor->reducer == REDUCE_SUM && type_info[tensor->type].is_float)
            find_in(evaluator, tensor, &evaluator->stages[t], tensor->body);
    }
}

/* The largest magnitude within reach of `offset` along the first `sides` sliding axes. */
static float peak_near(Evaluator *evaluator, const Window *window, int sides, int64_t offset)
{
    int64_t elements = evaluator->stages[window->read->index].elements;
    if (offset < 0 || offset >= elements)
        return 0;
    float *known = &window->peaks[(sides * elements) + offset];
    if (*known > 0)
        return *known;
    double peak = FLT_MIN;
    if (sides == 0) {
        Interval value;
        fetch(evaluator, window->read->index, &offset, 1, &value);
        peak = real_is_finite(value.real) ? greater(real_magnitude(value.real), peak) : INFINITY;
    }
    for (int step = -REACH; sides > 0 && step <= REACH; step++)
        peak = greater(peak, peak_near(evaluator, window, sides - 1,
                                       offset + (step * window->strides[sides - 1])));
    *known = (float)peak;
    return *known;
}

void allow_for_tiles(Evaluator *evaluator, const Expr *read, const int64_t *offsets, int count,
                     Interval *values)
{
    for (int i = 0; i < evaluator->windows.count; i++) {
        const Window *window = &evaluator->windows.items[i];
        for (int lane = 0; window->read == read && lane < count; lane++) {
            double peak = peak_near(evaluator, window, window->count, offsets[lane]);
            Real real = values[lane].real;
            real = (Real){real.low - (peak * window->share), real.high + (peak * window->share)};
            values[lane] = (Interval){.real = peak < FLT_MAX * 1e-8 ? real : ANY_REAL};
        }
    }
}
