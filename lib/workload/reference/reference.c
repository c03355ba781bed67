/* Evaluates the stages in order, and turns the outputs' intervals into the values accepted. */
#include "workload/reference/reference.h"

#include "base/integer.h"
#include "base/random.h"
#include "workload/reference/element.h"
#include "workload/reference/evaluator.h"

#include <stdlib.h>

/* The error allowed in any case, as a share of |expected| + the output's root mean square. */
static const double tolerances[TYPE_COUNT] = {
    [TYPE_F64] = 1e-11, [TYPE_F32] = 1e-4, [TYPE_F16] = 4e-3, [TYPE_BF16] = 2e-2};

static Error out_of_memory(const Tensor *tensor)
{
    return failure("not enough memory for the reference values of '%s'", tensor->name);
}

bool expected_allocate(Expected *expected, Type type, int64_t count, bool sampled)
{
    size_t room = (size_t)count + 1;
    expected->count = count;
    expected->offsets = sampled ? calloc(room, sizeof *expected->offsets) : NULL;
    expected->low = calloc(room, (size_t)type_info[bound_type(type)].bytes);
    expected->high = calloc(room, (size_t)type_info[bound_type(type)].bytes);
    return expected->low && expected->high && (expected->offsets || !sampled);
}

void reference_free(Reference *reference)
{
    for (Expected *output = reference->outputs; output < reference->outputs + MAX_TENSORS;
         output++) {
        free(output->offsets);
        free(output->low);
        free(output->high);
        *output = (Expected){0};
    }
}

/* `offsets` of NULL means all, in order. */
static void evaluate_many(Evaluator *evaluator, int tensor, const int64_t *offsets, int64_t count,
                          Interval *values)
{
    for (int64_t start = 0; start < count && !evaluator->fault.failed; start += LANES) {
        int64_t chosen[LANES];
        int lanes = (int)smaller(LANES, count - start);
        for (int lane = 0; lane < lanes; lane++)
            chosen[lane] = offsets ? offsets[start + lane] : start + lane;
        evaluate_elements(evaluator, tensor, chosen, lanes, values + start);
    }
}

/* Both ends of the tensor; then points with each coordinate on or near an edge half the time, where
 * partial tiles and padding are; then points anywhere. */
static void choose_sample(const Tensor *tensor, const Stage *stage, Expected *expected)
{
    Random random = random_stream(1, tensor->name);
    for (int64_t i = 0; i < expected->count; i++) {
        int64_t offset = 0;
        for (int d = 0; d < tensor->rank; d++) {
            int64_t extent = stage->extents[d];
            int64_t at = random_below(&random, extent);
            if (i < expected->count / 2 && random_below(&random, 2)) {
                at = random_below(&random, 2) ? 0 : at % 64;
                at = random_below(&random, 2) ? at : extent - 1 - at;
            }
            offset = (offset * extent) + at;
        }
        expected->offsets[i] = i < 2 ? i * (stage->elements - 1) : offset;
    }
}

/* Takes the end of each interval nearest to zero, so that doubt does not loosen the tolerance. */
static double root_mean_square(const Interval *values, int64_t count)
{
    long double squares = 0; /* the square of an f64 may not fit one */
    int64_t finite = 0;
    for (const Interval *value = values; value < values + count; value++) {
        if (!real_is_finite(value->real))
            continue;
        long double least = greater(greater(value->real.low, -value->real.high), 0);
        squares += least * least;
        finite++;
    }
    return finite ? (double)sqrtl(squares / (long double)finite) : 0;
}

static void set_bounds(Type type, const Interval *values, Expected *expected)
{
    if (!type_info[type].is_float) {
        for (int64_t i = 0; i < expected->count; i++) {
            store_whole(type, expected->low, i, values[i].whole.low);
            store_whole(type, expected->high, i, values[i].whole.high);
        }
        return;
    }
    double typical = root_mean_square(values, expected->count);
    double largest = precision_of(type).largest;
    for (int64_t i = 0; i < expected->count; i++) {
        Real real = values[i].real;
        if (real_is_finite(real)) {
            double middle = real_middle(real);
            double allowed = (tolerances[type] * fabs(middle)) + (tolerances[type] * typical);
            real = (Real){greater(lesser(real.low, middle - allowed), -largest),
                          lesser(greater(real.high, middle + allowed), largest)};
        }
        store_real(bound_type(type), expected->low, i, real.low);
        store_real(bound_type(type), expected->high, i, real.high);
    }
}

static Error expect_output(Evaluator *evaluator, int index, Expected *expected)
{
    const Tensor *tensor = &evaluator->workload->tensors.items[index];
    const Stage *stage = &evaluator->stages[index];
    int64_t count = stage->kept ? stage->elements : stage->compared;
    if (!expected_allocate(expected, tensor->type, count, count < stage->elements))
        return out_of_memory(tensor);
    if (expected->offsets)
        choose_sample(tensor, stage, expected);
    Interval *values = stage->values;
    if (!stage->kept) {
        values = NEW_ARRAY(&evaluator->arena, Interval, count + 1);
        evaluate_many(evaluator, index, expected->offsets, count, values);
    }
    set_bounds(tensor->type, values, expected);
    return evaluator->fault;
}

static Error keep_stage(Evaluator *evaluator, int index)
{
    Stage *stage = &evaluator->stages[index];
    stage->values = calloc((size_t)stage->elements, sizeof *stage->values);
    if (!stage->values || (stage->contraction.varying && !evaluate_contraction(evaluator, index)))
        return out_of_memory(&evaluator->workload->tensors.items[index]);
    if (!stage->contraction.varying)
        evaluate_many(evaluator, index, NULL, stage->elements, stage->values);
    return evaluator->fault;
}

static Error evaluate_stages(Evaluator *evaluator, Reference *reference)
{
    for (int t = 0; t < evaluator->workload->tensors.count; t++) {
        const Tensor *tensor = &evaluator->workload->tensors.items[t];
        if (evaluator->stages[t].remembered && !evaluator->memo) {
            evaluator->memo = calloc((size_t)1 << MEMO_BITS, sizeof *evaluator->memo);
            if (!evaluator->memo)
                return out_of_memory(tensor);
        }
        if (evaluator->stages[t].kept)
            TRY(keep_stage(evaluator, t));
        if (tensor->role == ROLE_OUTPUT)
            TRY(expect_output(evaluator, t, &reference->outputs[t]));
    }
    return success();
}

Error reference_evaluate(const Workload *workload, const int64_t *sizes, const void *const *given,
                         Reference *reference)
{
    Evaluator evaluator = {.workload = workload, .sizes = sizes, .given = given};
    *reference = (Reference){0};
    plan_stages(&evaluator);
    Error error = evaluate_stages(&evaluator, reference);
    reference->bad_index = evaluator.fault.failed;
    for (int t = 0; t < workload->tensors.count; t++)
        free(evaluator.stages[t].values);
    free(evaluator.memo);
    arena_free(&evaluator.arena);
    return error;
}
