/* The tight path for sums of products, and for the `min` or `max` of sums. Each factor is still
 * evaluated as any expression is, but once for all the elements that share it; only the combining
 * of the two happens here. */
#include "base/integer.h"
#include "workload/reference/evaluator.h"

#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#define CLONED __attribute__((target_clones("avx2", "default")))
#else
#define CLONED
#endif

/* Longer sums go the general way, which watches for roundings that lean one way. */
enum { MOST_TERMS = 8192 };
enum { QUADS = 4, STRIP = 4 * QUADS };

typedef double Quad __attribute__((vector_size(32), aligned(8), may_alias));
typedef int64_t QuadBits __attribute__((vector_size(32)));

#define ABSOLUTE(quad) ((Quad)((QuadBits)(quad) & INT64_MAX))

/* A factor's values for every term: of one element, or interleaved for strips of elements. */
typedef struct {
    double *middles, *radii; /* under a sum of floats */
    double *lows, *highs;    /* under a `min`, or negated under a `max` */
    uint64_t *wholes;
    bool inexact, fractions;
    bool may_give_nan;
} Factor;

typedef struct {
    Evaluator *evaluator;
    int index;
    const Tensor *tensor;
    const StagePlan *stage;
    int64_t terms;
    Row *(*term_axes)[MAX_REDUCE_AXES]; /* the reduction's coordinates, for each row of terms */
    int64_t at[MAX_RANK];
    Factor varying, fixed;
} Product;

/* As axes_used, less those divided down to 0, as a channel is when there is only one group. */
static unsigned axes_varied(const StagePlan *stage, const Expr *expr)
{
    if (expr->kind == EXPR_APPLY && expr->op == OP_DIV && expr->operands[0]->kind == EXPR_AXIS &&
        expr->operands[1]->kind == EXPR_INTEGER &&
        expr->operands[1]->integer >= stage->extents[expr->operands[0]->index])
        return 0;
    unsigned axes = expr->kind == EXPR_AXIS ? 1U << expr->index : 0;
    for (int i = 0; i < expr->count; i++)
        axes |= axes_varied(stage, expr->operands[i]);
    return axes;
}

static double contraction_cost(const Tensor *tensor, const StagePlan *stage,
                               const Contraction *plan)
{
    double extent = (double)stage->extents[plan->axis];
    double lines = (double)stage->elements / extent;
    double packed = 1;
    for (int d = 0; d < tensor->rank; d++)
        packed *= axes_varied(stage, plan->varying) >> d & 1 ? (double)stage->extents[d] : 1;
    double terms = (double)plan->terms;
    return (lines * ceil(extent / STRIP) * STRIP * ((terms * 0.3) + 20)) +
           (packed * (terms + 40) * (expression_cost(plan->varying) + 3)) +
           (lines * ceil(extent / LANES) * (terms + 40) * (expression_cost(plan->fixed) + 2));
}

static bool is_read_or_cast(const Expr *expr)
{
    return expr->kind == EXPR_READ ||
           (expr->kind == EXPR_CAST && is_read_or_cast(expr->operands[0]));
}

/* An addend that is computed might be a product, which a kernel may fuse with the sum. */
static bool is_tight(const Tensor *tensor)
{
    const Expr *body = tensor->body;
    if (body->kind != EXPR_APPLY)
        return false;
    if (tensor->reducer == REDUCE_MIN || tensor->reducer == REDUCE_MAX)
        return body->op == OP_ADD && type_info[body->type].is_float &&
               is_read_or_cast(body->operands[0]) && is_read_or_cast(body->operands[1]);
    return tensor->reducer == REDUCE_SUM && body->op == OP_MUL;
}

Contraction find_contraction(const Tensor *tensor, const StagePlan *stage)
{
    Contraction best = {0};
    const Expr *body = tensor->body;
    if (!is_tight(tensor) || !stage->rectangular || stage->elements == 0)
        return best;
    double terms = 1;
    for (int r = 0; r < tensor->reduce_rank; r++)
        terms *= (double)stage->extents[tensor->rank + r];
    for (int side = 0; side < 2 && terms >= STRIP && terms <= MOST_TERMS; side++) {
        Contraction plan = {body->operands[side], body->operands[!side], 0, (int64_t)terms, 0};
        unsigned varying = axes_varied(stage, plan.varying);
        unsigned fixed = axes_varied(stage, plan.fixed);
        /* Equal terms round alike, which only the general way allows for. */
        if ((varying | fixed) >> tensor->rank != (1U << tensor->reduce_rank) - 1)
            break;
        for (; plan.axis < tensor->rank; plan.axis++) {
            if (!((varying & ~fixed) >> plan.axis & 1) || stage->extents[plan.axis] < 4)
                continue;
            plan.cost = contraction_cost(tensor, stage, &plan);
            if (!best.varying || plan.cost < best.cost)
                best = plan;
        }
    }
    return best;
}

static void pack_value(Factor *factor, const Tensor *tensor, int64_t at, const Interval *value)
{
    if (tensor->reducer != REDUCE_SUM) {
        bool negates = tensor->reducer == REDUCE_MAX;
        factor->lows[at] = negates ? -value->real.high : value->real.low;
        factor->highs[at] = negates ? -value->real.low : value->real.high;
        factor->inexact |= value->real.low != value->real.high;
        factor->may_give_nan |= !(factor->lows[at] > -INFINITY);
        return;
    }
    if (!type_info[tensor->body->type].is_float) {
        factor->wholes[at] = (uint64_t)value->whole.low;
        factor->inexact |= value->whole.low != value->whole.high;
        return;
    }
    double middle = real_middle(value->real);
    factor->middles[at] = middle;
    factor->radii[at] = greater(value->real.high - middle, middle - value->real.low);
    factor->inexact |= value->real.low != value->real.high;
    if (!factor->fractions)
        factor->fractions = middle != floor(middle);
}

/* Evaluates a factor for every term of the element at `product->at`. */
static void pack(Product *product, const Expr *expr, Factor *factor, int64_t first, int step)
{
    const Tensor *tensor = product->tensor;
    Points points = {.tensor = tensor};
    for (int d = 0; d < tensor->rank; d++)
        points.axes[d] = row_of_whole(product->evaluator, product->at[d]);
    for (int64_t start = 0; start < product->terms; start += LANES) {
        points.count = (int)smaller(LANES, product->terms - start);
        for (int r = 0; r < tensor->reduce_rank; r++)
            points.axes[tensor->rank + r] = product->term_axes[start / LANES][r];
        Row *row = evaluate_row(product->evaluator, &points, expr, NULL);
        for (int lane = 0; lane < points.count; lane++)
            pack_value(factor, tensor, first + ((start + lane) * step), lane_of(row, lane));
        row_release(product->evaluator, row);
    }
    for (int d = 0; d < tensor->rank; d++)
        row_release(product->evaluator, points.axes[d]);
}

CLONED static void sum_reals(const double *fixed, const Quad *varying, int64_t terms, Fold *folds)
{
    Quad sums[QUADS] = {0};
    Quad magnitudes[QUADS] = {0};
    double peaks[STRIP] = {0};
    double partial[STRIP] = {0};
    /* Looking at the peak now and then is enough: the bound adds a share of the magnitude to it. */
    int64_t stretch = ceil_divide(terms, 8);
    for (int64_t start = 0; start < terms; start += stretch) {
        int64_t end = smaller(start + stretch, terms);
        for (int64_t k = start; k < end; k++) {
#pragma GCC unroll 4
            for (int q = 0; q < QUADS; q++) {
                Quad term = varying[(k * QUADS) + q] * fixed[k];
                sums[q] += term;
                magnitudes[q] += ABSOLUTE(term);
            }
        }
#pragma GCC unroll 4
        for (int q = 0; q < QUADS; q++)
            ((Quad *)partial)[q] = sums[q];
        for (int lane = 0; lane < STRIP; lane++)
            peaks[lane] = greater(peaks[lane], fabs(partial[lane]));
    }
    double sizes[STRIP];
#pragma GCC unroll 4
    for (int q = 0; q < QUADS; q++)
        ((Quad *)sizes)[q] = magnitudes[q];
    for (int lane = 0; lane < STRIP; lane++)
        folds[lane] = (Fold){
            .terms = terms, .sum = partial[lane], .magnitude = sizes[lane], .peak = peaks[lane]};
}

/* What the factors' own errors may add up to. Adding their sizes would widen the result by the root
 * of the count at each layer of a network, until nothing was checked. So they are taken to be
 * independent, and `spread` times their root sum of squares, except for an error that all share,
 * whether as an offset or as a scale. A spread of 0 asks for the worst case. */
CLONED static void inherit_errors(const Factor *fixed, const Quad *middles, const Quad *radii,
                                  int64_t terms, double spread, Fold *folds)
{
    for (int q = 0; q < QUADS; q++) {
        Quad worst = {0};
        Quad squares = {0};
        Quad offset[2] = {0};
        Quad scale = {0};
        for (int64_t k = 0; k < terms; k++) {
            Quad middle = middles[(k * QUADS) + q];
            Quad radius = radii[(k * QUADS) + q];
            Quad first = middle * fixed->radii[k];
            Quad second = radius * fixed->middles[k];
            Quad size = ABSOLUTE(first) + ABSOLUTE(second) + (radius * fixed->radii[k]);
            worst += size;
            squares += size * size;
            offset[0] += first;
            offset[1] += second;
            scale += (Quad)((QuadBits)size | ((QuadBits)(middle * fixed->middles[k]) & INT64_MIN));
        }
        for (int i = 0; i < 4; i++) {
            double likely = (spread * sqrt(squares[i])) + fabs(offset[0][i]) + fabs(offset[1][i]) +
                            fabs(scale[i]);
            folds[(q * 4) + i].inherited = spread > 0 ? lesser(likely, worst[i]) : worst[i];
        }
    }
}

CLONED static void sum_wholes(const uint64_t *fixed, const uint64_t *varying, int64_t terms,
                              Type type, Fold *folds)
{
    uint64_t sums[STRIP] = {0};
    for (int64_t k = 0; k < terms; k++) {
#pragma GCC unroll 16
        for (int lane = 0; lane < STRIP; lane++)
            sums[lane] += fixed[k] * varying[(k * STRIP) + lane];
    }
    for (int lane = 0; lane < STRIP; lane++) {
        int64_t sum = type_wrap(type, (int64_t)sums[lane]);
        folds[lane] = (Fold){.value.whole = {sum, sum}};
    }
}

CLONED static void least_sums(const double *fixed, const double *varying, int64_t terms,
                              double *results)
{
    double least[STRIP];
    for (int lane = 0; lane < STRIP; lane++)
        least[lane] = INFINITY;
    for (int64_t k = 0; k < terms; k++) {
#pragma GCC unroll 4
        for (int lane = 0; lane < STRIP; lane++)
            least[lane] = lesser(least[lane], fixed[k] + varying[(k * STRIP) + lane]);
    }
    memcpy(results, least, sizeof least);
}

/* Rounding keeps order, so only the winning sum needs it. */
static void extremes_of_strip(const Product *product, int64_t start, Fold *folds)
{
    const Factor *fixed = &product->fixed;
    const Factor *varying = &product->varying;
    double lows[STRIP];
    double highs[STRIP];
    least_sums(fixed->lows, varying->lows + start, product->terms, lows);
    bool inexact = fixed->inexact || varying->inexact;
    if (inexact)
        least_sums(fixed->highs, varying->highs + start, product->terms, highs);
    for (int lane = 0; lane < STRIP; lane++) {
        Interval exact = {.real = {lows[lane], inexact ? highs[lane] : lows[lane]}};
        Real least = interval_cast(TYPE_F64, product->tensor->body->type, exact).real;
        bool negates = product->tensor->reducer == REDUCE_MAX;
        folds[lane] = (Fold){.value.real = negates ? (Real){-least.high, -least.low} : least,
                             .unknown = fixed->may_give_nan || varying->may_give_nan};
    }
}

/* Marks as unknown the folds that must go the general way instead. */
static void sum_strip(const Product *product, int64_t start, Fold *folds)
{
    const Factor *fixed = &product->fixed;
    const Factor *varying = &product->varying;
    Type type = product->tensor->body->type;
    bool inexact = fixed->inexact || varying->inexact;
    if (!type_info[type].is_float) {
        sum_wholes(fixed->wholes, varying->wholes + start, product->terms, type, folds);
        for (int lane = 0; lane < STRIP; lane++)
            folds[lane].unknown = inexact;
        return;
    }
    const Quad *middles = (const Quad *)(varying->middles + start);
    sum_reals(fixed->middles, middles, product->terms, folds);
    /* A radius of rounding is already many standard deviations; that of a tie is just one. */
    double spread = product->stage->jumps ? 6 : 1.5;
    if (inexact)
        inherit_errors(fixed, middles, (const Quad *)(varying->radii + start), product->terms,
                       product->evaluator->data == DATA_PLAIN ? spread : 0, folds);
    Precision precision = precision_of(type);
    /* In a long dot product, that is several times the reach of a random walk. */
    double reordered = lesser(0.25, 6 / sqrt((double)product->terms));
    for (Fold *fold = folds; fold < folds + STRIP; fold++) {
        fold->reordered = reordered;
        fold->fractions = inexact || fixed->fractions || varying->fractions;
        fold->unknown = !(fold->magnitude + fold->inherited < precision.largest / 2);
        if (fold->fractions && fold->magnitude > 0)
            fold->inherited += precision.tiny * (double)product->terms;
    }
}

/* Up to LANES elements along the axis, from `product->at` on. */
static void sum_line(Product *product, int count)
{
    const StagePlan *stage = product->stage;
    int64_t first = 0;
    int64_t stride = 1;
    for (int d = 0; d < product->tensor->rank; d++) {
        first = (first * stage->extents[d]) + product->at[d];
        stride *= d > stage->contraction.axis ? stage->extents[d] : 1;
    }
    product->fixed.inexact = product->fixed.fractions = product->fixed.may_give_nan = false;
    pack(product, stage->contraction.fixed, &product->fixed, 0, 1);
    int64_t unusual[LANES];
    int unusual_count = 0;
    Fold folds[STRIP];
    bool sums = product->tensor->reducer == REDUCE_SUM;
    for (int lane = 0; lane < count; lane++) {
        if (lane % STRIP == 0)
            (sums ? sum_strip : extremes_of_strip)(product, lane * product->terms, folds);
        /* Hard data may leave most sums in doubt, and the general way is fifty times as slow. */
        if (folds[lane % STRIP].unknown && (product->evaluator->data == DATA_PLAIN || !sums))
            unusual[unusual_count++] = first + (lane * stride);
        else
            stage->values[first + (lane * stride)] =
                fold_finish(product->evaluator, product->tensor, &folds[lane % STRIP]);
    }
    Interval values[LANES];
    if (unusual_count > 0)
        evaluate_elements(product->evaluator, product->index, unusual, unusual_count, values);
    for (int i = 0; i < unusual_count; i++)
        stage->values[unusual[i]] = values[i];
}

/* Steps the chosen axes like an odometer; false once they have come round. */
static bool advance(Product *product, unsigned axes)
{
    for (int d = MAX_RANK - 1; d >= 0; d--) {
        if (d >= product->tensor->rank || !(axes >> d & 1))
            continue;
        product->at[d] += d == product->stage->contraction.axis ? LANES : 1;
        if (product->at[d] < product->stage->extents[d])
            return true;
        product->at[d] = 0;
    }
    return false;
}

static void sum_all(Product *product)
{
    const Contraction *plan = &product->stage->contraction;
    unsigned varying_axes = axes_varied(product->stage, plan->varying);
    int64_t *along = &product->at[plan->axis];
    do {
        int count = (int)smaller(LANES, product->stage->extents[plan->axis] - *along);
        product->varying.inexact = product->varying.fractions = product->varying.may_give_nan =
            false;
        for (int lane = 0; lane < count; lane++, ++*along)
            pack(product, plan->varying, &product->varying,
                 ((lane - (lane % STRIP)) * product->terms) + (lane % STRIP), STRIP);
        *along -= count;
        do
            sum_line(product, count);
        while (advance(product, ~varying_axes) && !product->evaluator->fault.failed);
    } while (advance(product, varying_axes) && !product->evaluator->fault.failed);
}

static Factor factor_in(void *memory, int64_t count)
{
    double *second = (double *)memory + count;
    return (Factor){memory, second, memory, second, .wholes = memory};
}

bool evaluate_contraction(Evaluator *evaluator, int tensor)
{
    const StagePlan *stage = &evaluator->stages[tensor];
    const Tensor *definition = &evaluator->workload->tensors.items[tensor];
    int64_t terms = stage->contraction.terms;
    int64_t lanes = round_up(smaller(LANES, stage->extents[stage->contraction.axis]), STRIP);
    double *memory = calloc((size_t)(2 * terms * (lanes + 1)), sizeof *memory);
    if (!memory)
        return false;
    Row *term_axes[MOST_TERMS / LANES][MAX_REDUCE_AXES];
    Product product = {evaluator, tensor, definition, stage, terms, .term_axes = term_axes};
    product.varying = factor_in(memory, terms * lanes);
    product.fixed = factor_in(memory + (2 * terms * lanes), terms);
    for (int64_t start = 0; start < terms; start += LANES) {
        int64_t offsets[LANES];
        for (int lane = 0; lane < LANES; lane++)
            offsets[lane] = start + lane;
        rows_of_offsets(evaluator, stage->extents + definition->rank, definition->reduce_rank,
                        offsets, (int)smaller(LANES, terms - start), term_axes[start / LANES]);
    }
    sum_all(&product);
    for (int64_t start = 0; start < terms; start += LANES) {
        for (int r = 0; r < definition->reduce_rank; r++)
            row_release(evaluator, term_axes[start / LANES][r]);
    }
    free(memory);
    return true;
}
