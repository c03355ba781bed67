/* The `task` field of a record: a workload on a target. */
#pragma once

#include "target/target.h"
#include "workload/workload.h"

/* Test data for a tensor, from --input. */
typedef struct {
    int tensor;
    const char *path;
    Id hash;
} NamedInput;

typedef struct {
    Id id; /* recomputed, not trusted */
    const char *name;
    const Workload *workload;
    Target target;
    double flops, weight;
    bool exact;
    /* The values of the sizes to tune for: at least one point, even without sizes. */
    int point_count;
    int64_t (*points)[MAX_SIZES];
    LIST(NamedInput) inputs;
} Task;

/* Reads a record's task. The result stays valid until the process ends, and equal tasks give the
 * same pointer, so a stream of candidates parses its workload once. */
Error task_from_record(const json_t *record, const Task **task);

/* The elements of a named input, dense, row-major and in the tensor's type, from the store or
 * else from its path. The caller frees them. */
Error task_load_input(const Task *task, const NamedInput *input, void **elements, size_t *bytes);
