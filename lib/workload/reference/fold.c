/* Reductions, and how far a kernel that takes their terms in any order may stray. */
#include "workload/reference/evaluator.h"

#include <string.h>

Op fold_operation(Reducer reducer)
{
    static const Op combining[] = {
        [REDUCE_SUM] = OP_ADD, [REDUCE_PROD] = OP_MUL,   [REDUCE_MAX] = OP_MAX,
        [REDUCE_MIN] = OP_MIN, [REDUCE_ARGMAX] = OP_MAX, [REDUCE_ARGMIN] = OP_MIN};
    return combining[reducer];
}

/* A kernel adds at most 4,096 terms in a row, and four such levels hold any sum. */
static const double MOST_ROUNDINGS = 4 * 4096;

/* Beyond so many equal terms, the drift of the serial sum is the better guide. */
static const double LONGEST_STRIDE = 4;

Fold fold_start(const Tensor *tensor)
{
    Type type = tensor->body->type;
    Fold fold = {.reordered = 0.25, .largest = 1, .smallest = 1, .winners = {-1, -1}};
    double far = tensor->reducer == REDUCE_MAX ? -INFINITY : INFINITY;
    double identity = tensor->reducer == REDUCE_PROD ? 1 : far;
    if (tensor->reducer != REDUCE_SUM) /* a cast takes an infinity to an integer type's limit */
        fold.value = interval_cast(TYPE_F64, type, (Interval){.real = {identity, identity}});
    return fold;
}

static inline void note_repeat(Fold *fold, double term)
{
    uint64_t bits;
    memcpy(&bits, &term, sizeof bits);
    uint64_t hash = bits * 0x9E3779B97F4A7C15U;
    uint16_t *mark = &fold->marks[hash >> 60];
    fold->repeats += *mark == (uint16_t)(hash >> 44);
    *mark = (uint16_t)(hash >> 44);
}

static inline void add_term(Fold *fold, Real term)
{
    if (!real_is_finite(term)) {
        fold->not_a_number |= isnan(term.low) != 0;
        fold->positive_infinity |= term.low == INFINITY;
        fold->negative_infinity |= term.high == -INFINITY;
        fold->unknown |= term.low < term.high;
        return;
    }
    double middle = real_middle(term);
    double size = real_magnitude(term);
    if (!fold->fractions)
        fold->fractions = term.low != term.high || middle != floor(middle);
    fold->terms += size != 0;
    if (size != 0)
        note_repeat(fold, middle);
    fold->sum += middle;
    fold->magnitude += size;
    fold->peak = greater(fold->peak, fabs(fold->sum));
    fold->inherited += greater(term.high - middle, middle - term.low);
    fold->serial += (float)middle;
    fold->drift = greater(fold->drift, fabs(fold->serial - fold->sum));
}

static void combine_real(Scenario *scenario, Fold *fold, Op op, Type type, const Interval *next)
{
    Real term = next->real;
    Interval before = fold->value;
    fold->value = real_apply(op, type, true, &before, next);
    if (scenario && op != OP_MUL)
        settle_extreme(scenario, &before, next, &fold->value);
    if (op != OP_MUL || !real_is_finite(term))
        return;
    fold->largest *= greater(real_magnitude(term), 1);
    fold->smallest *=
        term.low <= 0 && term.high >= 0 ? 0 : lesser(lesser(fabs(term.low), fabs(term.high)), 1);
}

static void add_exact_wholes(Type type, Fold *fold, const Row *row, int count)
{
    uint64_t sum = 0;
    for (int lane = 0; lane < count; lane++)
        sum += (uint64_t)lane_of(row, lane)->whole.low;
    int64_t term = type_wrap(type, (int64_t)sum);
    fold->value.whole = whole_apply(OP_ADD, type, fold->value.whole, (Span){term, term});
}

/* Whether a term takes the place of the best so far: by being beyond it, or the first NaN. */
static Certainty beats(Op op, Type type, const Interval *term, const Interval *best)
{
    Op beyond = op == OP_MAX ? OP_GT : OP_LT;
    if (!type_info[type].is_float)
        return compare_orders(beyond, POSSIBLE_ORDERS(term->whole, best->whole));
    if (isnan(best->real.low) || same_value(term, best))
        return NEVER;
    if (isnan(term->real.low))
        return real_is_any(best->real) ? PERHAPS : SURELY;
    return real_compare(beyond, term->real, best->real);
}

static void fold_index(Scenario *scenario, Op op, Type type, Fold *fold, const Interval *term)
{
    int64_t position = fold->position++;
    Certainty wins = position == 0 ? SURELY : beats(op, type, term, &fold->value);
    if (wins == PERHAPS && scenario)
        wins = take_side(scenario, 2) ? SURELY : NEVER;
    if (wins == NEVER)
        return;
    fold->winners = (Span){wins == SURELY ? position : fold->winners.low, position};
    if (wins == SURELY)
        fold->value = *term;
    else if (type_info[type].is_float)
        fold->value = (Interval){.real = real_apply(op, type, false, &fold->value, term).real};
    else
        fold->value.whole = whole_apply(op, type, fold->value.whole, term->whole);
}

static inline void fold_in(Scenario *scenario, Op op, Type type, Fold *fold, const Interval *term)
{
    if (!type_info[type].is_float)
        fold->value.whole = whole_apply(op, type, fold->value.whole, term->whole);
    else if (op == OP_ADD)
        add_term(fold, term->real);
    else
        combine_real(scenario, fold, op, type, term);
}

void fold_term(const Evaluator *evaluator, const Tensor *tensor, Fold *fold, const Interval *term)
{
    fold_in(evaluator->scenario, fold_operation(tensor->reducer), tensor->body->type, fold, term);
}

void fold_row(const Evaluator *evaluator, const Tensor *tensor, Fold *folds, int step,
              const Row *row, int count, const Mask *mask)
{
    Type type = tensor->body->type;
    Op op = fold_operation(tensor->reducer);
    if (!type_info[type].is_float && op == OP_ADD && step == 0 && row->exact && !mask) {
        add_exact_wholes(type, folds, row, count);
        return;
    }
    for (int lane = 0; lane < count; lane++, folds += step) {
        if (mask_at(mask, lane) == NEVER)
            continue;
        if (finds_index(tensor->reducer))
            fold_index(evaluator->scenario, op, type, folds, lane_of(row, lane));
        else
            fold_in(evaluator->scenario, op, type, folds, lane_of(row, lane));
    }
}

/* The worst case, terms × epsilon × magnitude, would hide a dropped term of a long sum, and no real
 * order of addition comes near it. Roundings mostly add up like a random walk: the first part is
 * six standard deviations of that for one serial sum. Its partial sums are taken to reach the peak
 * seen here plus a share of the magnitude, for other orders. Roundings that all lean one way, as
 * when small terms meet a large sum, show in the drift of the serial sum. */
static double rounding_of_sum(DataSet data, Type type, const Fold *fold)
{
    double epsilon = precision_of(type).epsilon;
    if (fold->terms <= 1 || (!fold->fractions && fold->magnitude * epsilon < 1))
        return 0;
    double partial = lesser(fold->magnitude, (fold->magnitude * fold->reordered) + fold->peak);
    double terms = (double)fold->terms;
    /* Hard data, and terms in real doubt, may drift in any way and get the worst case. */
    if (data != DATA_PLAIN || fold->inherited > fold->magnitude / 100)
        return epsilon * ((lesser(terms, MOST_ROUNDINGS) / 2) + 1) *
               (fold->magnitude + fold->inherited);
    if (type == TYPE_F64)
        return epsilon * ((terms / 2 * partial) + fold->magnitude);
    /* Equal terms that some order takes in a row are one long stride of the walk. */
    double stride = lesser(terms / greater(terms - (double)fold->repeats, 1), LONGEST_STRIDE);
    double walk = epsilon * ((0.85 * sqrt(terms * stride) * partial) + fold->magnitude);
    return greater(walk, (walk / 2) + (2 * fold->drift));
}

static Real finish_sum(const Evaluator *evaluator, Type type, const Fold *fold)
{
    double largest = precision_of(type).largest;
    /* Winograd's transforms scale values up, and subtract infinities from one another. */
    if (evaluator->data == DATA_HARD_WINOGRAD &&
        (fold->not_a_number || fold->positive_infinity || fold->negative_infinity ||
         fold->magnitude + fold->inherited > largest * 1e-8 || evaluator->windows.count == 0))
        return ANY_REAL;
    if (fold->not_a_number || (fold->positive_infinity && fold->negative_infinity))
        return (Real){NAN, NAN};
    if (fold->magnitude >= largest * 0.99) {
        bool one_sign = fabs(fold->sum) == fold->magnitude && fold->magnitude > largest * 1.01;
        if (!one_sign || fold->positive_infinity || fold->negative_infinity)
            return ANY_REAL;
        return (Real){copysign(INFINITY, fold->sum), copysign(INFINITY, fold->sum)};
    }
    if (fold->positive_infinity || fold->negative_infinity)
        return fold->positive_infinity ? (Real){INFINITY, INFINITY} : (Real){-INFINITY, -INFINITY};
    double reach = fold->inherited + rounding_of_sum(evaluator->data, type, fold);
    return (Real){fold->sum - reach, fold->sum + reach};
}

/* In another order, a partial product may overflow or underflow though this one did not. */
static Real finish_product(Type type, const Fold *fold)
{
    Precision precision = precision_of(type);
    Real product = fold->value.real;
    if (isnan(product.low) || fold->smallest >= 1)
        return product;
    if (fold->largest > precision.largest / 2)
        return ANY_REAL;
    if (fold->smallest > 2 * precision.tiny || (product.low == 0 && product.high == 0))
        return product;
    double reach = 2 * precision.tiny * fold->largest;
    return real_is_finite(product) ? (Real){product.low - reach, product.high + reach} : ANY_REAL;
}

Interval fold_finish(const Evaluator *evaluator, const Tensor *tensor, const Fold *fold)
{
    Type type = tensor->body->type;
    Interval value = fold->value;
    if (fold->unknown)
        return interval_any(tensor->type);
    if (finds_index(tensor->reducer))
        return (Interval){.whole = fold->winners};
    if (type_info[type].is_float && tensor->reducer == REDUCE_SUM)
        value.real = finish_sum(evaluator, type, fold);
    if (type_info[type].is_float && tensor->reducer == REDUCE_PROD)
        value = (Interval){.real = finish_product(type, fold)};
    return type == tensor->type ? value : interval_cast(type, tensor->type, value);
}
