/* What the contestants' programs share: the same data, the same timing and the same report. */
#pragma once

#include "stopwatch.h"
#include "workload/workload.h"

enum { MAX_OPERANDS = 8 };

/* A case, with its inputs, constants and one output in the order that the workload gives them. */
typedef struct {
    Arena *arena;
    const char *name;
    const Workload *workload;
    int count;
    const Tensor *tensors[MAX_OPERANDS];
    void *data[MAX_OPERANDS];
} Problem;

/* One way in which a contestant computes a workload. */
typedef struct {
    const char *workload; /* NULL for any */
    const char *name;
    /* Does all that need not be timed. Leaves `call` empty if the method is not on offer. */
    Error (*prepare)(const Problem *problem, Call *call);
} Method;

/* An integer parameter, or `fallback` if the workload has none of that name. */
int64_t problem_param(const Problem *problem, const char *name, int64_t fallback);
int64_t problem_extent(const Problem *problem, int operand, int dimension);

/* Aligned to a cache line. It lasts until the process ends. */
Error allocate_buffer(size_t bytes, void **buffer);

/* Times each method that suits the task in a file, and prints a JSON line for each: `method`,
 * `seconds`, the `bytes` of all operands and a `sample` of the output. `methods` ends with {0}. */
Error run_methods(const char *task_path, const Method *methods);

/* Prints a failure on stderr, and returns the status for `main`. */
int contest_status(const char *contestant, Error error);
