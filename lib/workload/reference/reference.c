/* Evaluates the stages in order, and then each output's elements or a sample of them. */
#include "workload/reference/reference.h"

#include "base/integer.h"
#include "workload/reference/element.h"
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

static Error expect_output(Evaluator *evaluator, int index, Expected *expected)
{
    const Tensor *tensor = &evaluator->workload->tensors.items[index];
    const StagePlan *stage = &evaluator->stages[index];
    int64_t count = stage->kept ? stage->elements : stage->sample.elements;
    if (!expected_allocate(expected, tensor->type, count, count < stage->elements))
        return out_of_memory(tensor);
    if (expected->offsets)
        list_sample(tensor, stage, expected->offsets);
    Interval *values = stage->values;
    if (!stage->kept) {
        values = NEW_ARRAY(&evaluator->arena, Interval, count + 1);
        evaluate_many(evaluator, index, expected->offsets, count, values);
    }
    TRY(evaluator->fault);
    return accept_values(evaluator, index, values, expected) ? success() : out_of_memory(tensor);
}

/* It is evaluated with the last of its stages, when all that they read is ready. */
static Error keep_recurrence(Evaluator *evaluator, int index)
{
    const Recurrence *recurrence = recurrence_of(evaluator->workload, index);
    for (int i = 0; i < recurrence->stages.count; i++) {
        if (recurrence->stages.items[i] > index)
            return success();
    }
    return evaluate_recurrence(evaluator, recurrence)
               ? evaluator->fault
               : out_of_memory(&evaluator->workload->tensors.items[index]);
}

static Error keep_stage(Evaluator *evaluator, int index)
{
    StagePlan *stage = &evaluator->stages[index];
    if (stage->recurs)
        return keep_recurrence(evaluator, index);
    stage->values = calloc((size_t)stage->elements, sizeof *stage->values);
    bool has_room = stage->values;
    if (has_room && stage->tally.key)
        has_room = evaluate_tally(evaluator, index);
    else if (has_room && stage->contraction.varying)
        has_room = evaluate_contraction(evaluator, index);
    else if (has_room)
        evaluate_many(evaluator, index, NULL, stage->elements, stage->values);
    return has_room ? evaluator->fault : out_of_memory(&evaluator->workload->tensors.items[index]);
}

static Error evaluate_stages(Evaluator *evaluator, Reference *reference)
{
    const Tensor *tensors = evaluator->workload->tensors.items;
    for (int i = 0; i < evaluator->windows.count; i++) {
        if (!evaluator->windows.items[i].peaks)
            return out_of_memory(&tensors[evaluator->windows.items[i].read->index]);
    }
    for (int t = 0; t < evaluator->workload->tensors.count; t++) {
        if (evaluator->stages[t].remembered && !open_memo(evaluator))
            return out_of_memory(&tensors[t]);
        if (evaluator->stages[t].kept)
            TRY(keep_stage(evaluator, t));
    }
    for (int t = 0; t < evaluator->workload->tensors.count; t++) {
        if (tensors[t].role == ROLE_OUTPUT)
            TRY(expect_output(evaluator, t, &reference->outputs[t]));
    }
    return success();
}

Error reference_evaluate(const Workload *workload, const int64_t *sizes, const void *const *given,
                         DataSet data, Coverage coverage, Reference *reference)
{
    Evaluator evaluator = {.workload = workload, .sizes = sizes, .given = given, .data = data};
    *reference = (Reference){0};
    plan_stages(&evaluator, coverage.samples);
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

Error reference_compute(const Workload *workload, const void *const *given, void *elements)
{
    Evaluator evaluator = {.workload = workload, .given = given};
    plan_stages(&evaluator, INT64_MAX);
    int last = workload->tensors.count - 1;
    Type type = workload->tensors.items[last].type;
    Error error = keep_stage(&evaluator, last);
    const StagePlan *stage = &evaluator.stages[last];
    for (int64_t i = 0; i < stage->elements && !error.failed; i++) {
        if (type_info[type].is_float)
            store_real(type, elements, i, real_middle(stage->values[i].real));
        else
            store_whole(type, elements, i, stage->values[i].whole.low);
    }
    free(stage->values);
    arena_free(&evaluator.arena);
    return error;
}
