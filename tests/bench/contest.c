#include "contest.h"

#include "base/lock.h"
#include "base/random.h"
#include "base/text.h"
#include "task/task.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { CACHE_LINE = 64, SAMPLE_COUNT = 256, SAMPLE_STRIDE = 1000003 };

int64_t problem_param(const Problem *problem, const char *name, int64_t fallback)
{
    int position = workload_param(problem->workload, name);
    return position < 0 ? fallback : problem->workload->params.items[position].integer;
}

int64_t problem_extent(const Problem *problem, int operand, int dimension)
{
    return tensor_extent(problem->workload, problem->tensors[operand], dimension, NULL);
}

Error allocate_buffer(size_t bytes, void **buffer)
{
    return posix_memalign(buffer, CACHE_LINE, bytes) == 0 ? success()
                                                          : failure("no room for %zu bytes", bytes);
}

static int64_t operand_elements(const Problem *problem, int operand)
{
    return tensor_elements(problem->workload, problem->tensors[operand], NULL);
}

static size_t operand_bytes(const Problem *problem, int operand)
{
    size_t element_bytes = (size_t)type_info[problem->tensors[operand]->type].bytes;
    return (size_t)operand_elements(problem, operand) * element_bytes;
}

/* Uniform over the tensor's range. Without one, floats are from -1 to 1, and bytes take every
 * value. contest.py draws the same. */
static Error fill_operand(const Problem *problem, int operand)
{
    Random random = {.state = (uint64_t)operand};
    const Tensor *tensor = problem->tensors[operand];
    Type type = tensor->type;
    double low = type == TYPE_U8 ? 0 : -1, high = type == TYPE_U8 ? UINT8_MAX : 1;
    if (tensor->has_range) {
        low = tensor->low;
        high = tensor->high;
    }
    void *data = problem->data[operand];
    for (int64_t at = 0, count = operand_elements(problem, operand); at < count; at++) {
        double unit = random_unit(&random);
        union {
            float real;
            uint32_t bits;
        } value = {(float)(low + ((high - low) * unit))};
        if (type == TYPE_F32)
            ((float *)data)[at] = value.real;
        else if (type == TYPE_BF16)
            ((uint16_t *)data)[at] = (uint16_t)(value.bits >> 16);
        else if (type == TYPE_U8)
            ((uint8_t *)data)[at] = (uint8_t)(low + ((high - low + 1) * unit));
        else if (type == TYPE_I8)
            ((uint8_t *)data)[at] = (uint8_t)value.bits;
        else
            return failure("the benchmark has no data of type %s", type_info[type].name);
    }
    return success();
}

static Error list_operands(Problem *problem)
{
    const Workload *workload = problem->workload;
    const Tensor *output = NULL;
    for (int index = 0; index < workload->tensors.count; index++) {
        const Tensor *tensor = &workload->tensors.items[index];
        if (tensor->role == ROLE_LET)
            continue;
        if (output || problem->count == MAX_OPERANDS)
            return failure("a case has at most %d operands, and one output, last", MAX_OPERANDS);
        if (tensor->role == ROLE_OUTPUT)
            output = tensor;
        problem->tensors[problem->count++] = tensor;
    }
    if (!output || workload->sizes.count ||
        (output->type != TYPE_F32 && output->type != TYPE_I32 && output->type != TYPE_U8))
        return failure("a case has an output of f32, i32 or u8, and no sizes that vary");
    return success();
}

static Error load_problem(const char *task_path, Problem *problem)
{
    json_error_t complaint;
    json_t *record = json_load_file(task_path, 0, &complaint);
    if (!record)
        return failure("%s: %s", task_path, complaint.text);
    const Task *task;
    Error error = task_from_record(record, &task);
    json_decref(record);
    TRY(error);
    problem->name = task->name;
    problem->workload = task->workload;
    TRY(list_operands(problem));
    for (int operand = 0; operand < problem->count; operand++) {
        TRY(allocate_buffer(operand_bytes(problem, operand), &problem->data[operand]));
        if (operand < problem->count - 1)
            TRY(fill_operand(problem, operand));
    }
    return success();
}

/* Scattered elements of the output, with null for any that is not finite. */
static json_t *sample_output(const Problem *problem)
{
    int output = problem->count - 1;
    const void *data = problem->data[output];
    Type type = problem->tensors[output]->type;
    int64_t count = operand_elements(problem, output);
    json_t *sample = json_array();
    for (int64_t taken = 0; taken < SAMPLE_COUNT && taken < count; taken++) {
        int64_t at = taken * SAMPLE_STRIDE % count;
        double value = type == TYPE_F32   ? (double)((const float *)data)[at]
                       : type == TYPE_I32 ? (double)((const int32_t *)data)[at]
                                          : (double)((const uint8_t *)data)[at];
        json_array_append_new(sample, isfinite(value) ? json_real(value) : json_null());
    }
    return sample;
}

static Error run_method(const Problem *problem, const Method *method)
{
    Call call = {0};
    TRY(method->prepare(problem, &call));
    if (!call.function)
        return success();
    /* So that one method cannot pass off another's answer. */
    int output = problem->count - 1;
    memset(problem->data[output], 0xFF, operand_bytes(problem, output));
    TRY(machine_lock(LOCK_TO_TIME));
    double seconds = time_call(call);
    machine_unlock();

    size_t bytes = 0;
    for (int operand = 0; operand < problem->count; operand++)
        bytes += operand_bytes(problem, operand);
    json_t *line = json_pack("{ss sf sI so}", "method", method->name, "seconds", seconds, "bytes",
                             (json_int_t)bytes, "sample", sample_output(problem));
    bool written = json_dumpf(line, stdout, JSON_COMPACT) == 0 && puts("") >= 0;
    json_decref(line);
    return written && fflush(stdout) == 0 ? success() : failure("cannot write the result");
}

Error run_methods(const char *task_path, const Method *methods)
{
    static Arena arena;
    static Problem problem = {.arena = &arena};
    TRY(load_problem(task_path, &problem));
    for (const Method *method = methods; method->name; method++)
        if (!method->workload || same_text(method->workload, problem.workload->name))
            TRY(run_method(&problem, method));
    return success();
}

int contest_status(const char *contestant, Error error)
{
    if (error.failed)
        fprintf(stderr, "bench: %s: %s\n", contestant, error.message);
    return error.failed;
}
