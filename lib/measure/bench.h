/* The test bench: a task's test data and expected outputs, prepared once. Children get them by
 * fork. */
#pragma once

#include "measure/region.h"
#include "task/task.h"
#include "workload/reference/reference.h"

/* Where a tensor lies in its region. In the order of the checks; timing uses the last. */
typedef enum {
    PLACE_AT_END,
    PLACE_SKEWED, /* one element past a page boundary */
    PLACE_AT_START,
    PLACE_COUNT
} Placement;

typedef struct {
    size_t bytes;
    char *at[PLACE_COUNT];
    /* Read-only copies of an input, some unmapped where two placements share one. An output has
     * only the first. */
    Region regions[PLACE_COUNT];
} TensorMemory;

/* A scene is one test case: the tensors, and what is expected, for one value of each size. */
typedef struct {
    int64_t sizes[MAX_SIZES];
    TensorMemory *buffers; /* by a tensor's index; only the first scene has the constants */
    bool first_draw;       /* of its inputs, though the bench has chosen others */
    Reducer peak;          /* as draw_test_data takes it */
    Reference reference;
    double time_limit; /* of one call, in seconds */
} Scene;

typedef struct {
    Arena arena;
    const Task *task;
    const Workload *workload;
    LIST(Scene *) scenes;
    int timed_scenes; /* the first so many; the rest are only checked */
    double timeout;
    DataSet data;
    int draws[MAX_TENSORS]; /* which of its draws each input and constant holds */
    bool sampled;
    bool partial;   /* the plain data leaves many outputs unconstrained */
    Error weakness; /* a warning of that, or of an output that is all one value */
    double bytes;   /* of memory held */
} Bench;

/* A `timeout` of 0 lets the limit follow the size of the task. Call bench_free even on failure. */
Error bench_prepare(const Task *task, double timeout, Bench *bench);
/* Replaces the plain data and its reference by a hard set. */
Error bench_harden(Bench *bench, DataSet data);
void bench_free(Bench *bench);

/* The hard set for a record's kernel. */
DataSet hard_data_for(const json_t *record);

/* What `result.checked` says. */
const char *bench_coverage(const Bench *bench);

/* " with M=3, N=0", or nothing for a workload without sizes. */
const char *scene_label(Arena *arena, const Bench *bench, const Scene *scene);
