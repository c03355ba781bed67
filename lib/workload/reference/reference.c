/* Evaluates the stages in order, and then each output's elements or a sample of them. */
#include "workload/reference/reference.h"

#include "base/integer.h"
#include "base/random.h"
#include "workload/reference/evaluator.h"

#include <stdlib.h>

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
        free(output->gaps);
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
static void choose_sample(const Tensor *tensor, const StagePlan *stage, Expected *expected)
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

static Error expect_output(Evaluator *evaluator, int index, Expected *expected)
{
    const Tensor *tensor = &evaluator->workload->tensors.items[index];
    const StagePlan *stage = &evaluator->stages[index];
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
    TRY(evaluator->fault);
    return accept_values(evaluator, index, values, expected) ? success() : out_of_memory(tensor);
}

static Error keep_stage(Evaluator *evaluator, int index)
{
    StagePlan *stage = &evaluator->stages[index];
    stage->values = calloc((size_t)stage->elements, sizeof *stage->values);
    if (!stage->values || (stage->contraction.varying && !evaluate_contraction(evaluator, index)))
        return out_of_memory(&evaluator->workload->tensors.items[index]);
    if (!stage->contraction.varying)
        evaluate_many(evaluator, index, NULL, stage->elements, stage->values);
    return evaluator->fault;
}

static Error evaluate_stages(Evaluator *evaluator, Reference *reference)
{
    const Tensor *tensors = evaluator->workload->tensors.items;
    for (int i = 0; i < evaluator->windows.count; i++) {
        if (!evaluator->windows.items[i].peaks)
            return out_of_memory(&tensors[evaluator->windows.items[i].read->index]);
    }
    for (int t = 0; t < evaluator->workload->tensors.count; t++) {
        const Tensor *tensor = &tensors[t];
        if (evaluator->stages[t].remembered && !open_memo(evaluator))
            return out_of_memory(tensor);
        if (evaluator->stages[t].kept)
            TRY(keep_stage(evaluator, t));
        if (tensor->role == ROLE_OUTPUT)
            TRY(expect_output(evaluator, t, &reference->outputs[t]));
    }
    return success();
}

Error reference_evaluate(const Workload *workload, const int64_t *sizes, const void *const *given,
                         DataSet data, Reference *reference)
{
    Evaluator evaluator = {.workload = workload, .sizes = sizes, .given = given, .data = data};
    *reference = (Reference){0};
    plan_stages(&evaluator);
    if (data == DATA_HARD_WINOGRAD)
        find_windows_read(&evaluator);
    Error error = evaluate_stages(&evaluator, reference);
    reference->bad_index = evaluator.fault.failed;
    for (int t = 0; t < workload->tensors.count; t++)
        free(evaluator.stages[t].values);
    for (int i = 0; i < evaluator.windows.count; i++)
        free(evaluator.windows.items[i].peaks);
    free(evaluator.memo);
    arena_free(&evaluator.arena);
    return error;
}
