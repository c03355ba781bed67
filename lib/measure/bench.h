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
    size_t bytes; /* from the first element to past the last */
    char *dense;  /* of a tensor with strides: room for its elements without them */
    char *at[PLACE_COUNT];
    /* Read-only copies of an input, some unmapped where two placements share one. An output has
     * only the first. */
    Region regions[PLACE_COUNT];
} TensorMemory;

static inline char *memory_elements(const TensorMemory *memory, Placement placement)
{
    return memory->dense ? memory->dense : memory->at[placement];
}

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
    Effort effort;
    DataSet data;
    int draws[MAX_TENSORS]; /* which of its draws each input and constant holds */
    bool sampled;           /* only some elements of an output are compared */
    bool hurried;           /* and fewer than the level of effort would have */
    bool partial;           /* the plain data leaves many outputs unconstrained */
    Error weakness;         /* a warning of that, or of an output that is all one value */
    double bytes;           /* of memory held */
} Bench;

/* A `timeout` of 0 lets the limit follow the size of the task. Call bench_free even on failure. */
Error bench_prepare(const Task *task, double timeout, Effort effort, Bench *bench);
/* Draws the data and computes its reference. A hard set replaces the plain one, and follows it. */
Error bench_fill(Bench *bench, DataSet data);
void bench_free(Bench *bench);

/* Estimates of what a task's benches take, in seconds. */
typedef struct {
    double setup;     /* to fill the tensors */
    double reference; /* that a search computes first, and then finds in the store */
    double export;    /* the references that an export adds, unless it is hurried */
    int scenes;
} BenchCost;

/* `check_time` is the seconds of the search's Effort. */
BenchCost bench_cost(const Task *task, double check_time);

/* A kernel whose call takes longer has no time for every placement. */
double longest_repeated_call(const Bench *bench);

/* The hard set for a record's kernel. */
DataSet hard_data_for(const json_t *record);

/* " with M=3, N=0", or nothing for a workload without sizes. */
const char *scene_label(Arena *arena, const Bench *bench, const Scene *scene);

/* cache.c: as reference_evaluate, by way of the store. An entry that is damaged or cannot be
 * written only costs time. */
Error cached_reference(const Workload *workload, const int64_t *sizes, const void *const *given,
                       DataSet data, Coverage coverage, Reference *reference);

/* draws.c: the inputs and constants whose data kiln may choose, which are those without a file that
 * are not index data. */
TensorSet free_tensors(const Task *task);
/* Has `prepare` fill the timed scenes with one draw after another, leaves them with the draws on
 * which a wrong kernel shows best, and sets the bench's `partial` and `weakness`. */
Error choose_draws(Bench *bench, Error (*prepare)(Bench *bench, int first_scene, int end));
