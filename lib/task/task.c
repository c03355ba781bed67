/* What follows from a task's parts: its points, flops and id. */
#include "task/task.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

const char *const packing_names[] = {"free", "narrow", "shared"};

static int compare_values(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

/* Sorted and without repeats, so that the id does not depend on how they were written. */
static Error distinct_values(Arena *arena, const Size *size, SizeValues given, SizeValues *values)
{
    if (given.count <= 0) {
        PUSH(arena, *values, size->bound);
        return success();
    }
    int64_t *sorted = arena_copy(arena, given.items, (size_t)given.count * sizeof *sorted);
    qsort(sorted, (size_t)given.count, sizeof *sorted, compare_values);
    for (int i = 0; i < given.count; i++) {
        if (sorted[i] < 0 || sorted[i] > size->bound)
            return failure("cannot tune at %s = %" PRId64 ": the size runs from 0 to %" PRId64,
                           size->name, sorted[i], size->bound);
        if (i == 0 || sorted[i] != sorted[i - 1])
            PUSH(arena, *values, sorted[i]);
    }
    return success();
}

static Error set_points(Arena *arena, Task *task, const SizeValues given[MAX_SIZES])
{
    const Workload *workload = task->workload;
    int size_count = workload->sizes.count;
    SizeValues values[MAX_SIZES] = {{0}};
    task->point_count = 1;
    for (int size = 0; size < size_count; size++) {
        TRY(distinct_values(arena, &workload->sizes.items[size], given[size], &values[size]));
        if ((int64_t)task->point_count * values[size].count > MAX_POINTS)
            return failure("too many combinations of sizes to tune at: the limit is %d",
                           MAX_POINTS);
        task->point_count *= values[size].count;
    }
    task->points = arena_alloc(arena, (size_t)task->point_count * sizeof *task->points);
    int chosen[MAX_SIZES] = {0}; /* counts like an odometer, the last size fastest */
    for (int point = 0; point < task->point_count; point++) {
        for (int size = 0; size < size_count; size++)
            task->points[point][size] = values[size].items[chosen[size]];
        for (int size = size_count - 1; size >= 0 && ++chosen[size] == values[size].count; size--)
            chosen[size] = 0;
    }
    return success();
}

/* Users store this id, so the text that is hashed must never change. A new part of a task adds a
 * line only when it is in use. */
static Id identify(const Task *task)
{
    const Workload *workload = task->workload;
    SCOPED_ARENA(arena);
    Text text = {.arena = &arena};
    text_add(&text, "workload %s\narch %s\ncpu %s\nthreads %d\n", workload->id.hex,
             task->target.arch, task->target.cpu, task->target.threads);
    for (int i = 0; i < task->target.features.count; i++)
        text_add(&text, "feature %s\n", task->target.features.items[i]);
    for (int point = 0; point < task->point_count; point++)
        for (int size = 0; size < workload->sizes.count; size++)
            text_add(&text, "at %s %" PRId64 "\n", workload->sizes.items[size].name,
                     task->points[point][size]);
    for (int tensor = 0; tensor < workload->tensors.count; tensor++) {
        const NamedInput *input = task_input_for(task, tensor);
        if (input)
            text_add(&text, "input %s %s\n", workload->tensors.items[tensor].name, input->hash.hex);
    }
    if (task->exact)
        text_add(&text, "exact\n");
    if (task->packing != PACKING_FREE)
        text_add(&text, "packing %s\n", packing_names[task->packing]);
    return id_of_text(text_string(&text));
}

/* What the workload uses that a GPU cannot do, or NULL. */
static const char *beyond_a_gpu(const Tensor *tensor)
{
    if (tensor->order.count)
        return "is a recurrence";
    if (finds_index(tensor->reducer))
        return "is an argmax or argmin";
    if (tensor->strides[0])
        return "has strides";
    return tensor->over >= 0 ? "lies over an input" : NULL;
}

static Error check_fit(const Task *task)
{
    const Workload *workload = task->workload;
    for (int i = 0; i < workload->tensors.count && target_is_gpu(&task->target); i++) {
        const char *use = beyond_a_gpu(&workload->tensors.items[i]);
        if (use)
            return failure("`%s` %s, and kiln compiles that for CPUs only",
                           workload->tensors.items[i].name, use);
    }
    for (int point = 0; point < task->point_count; point++) {
        if (!workload_strides_fit(workload, task->points[point]))
            return failure("overlapping strides: at the sizes to tune for, elements of an output "
                           "would coincide; choose others with --at");
    }
    return success();
}

Error task_finish(Arena *arena, Task *task, const SizeValues values[MAX_SIZES])
{
    TRY(set_points(arena, task, values));
    TRY(check_fit(task));
    double mean = 1; /* geometric, as a result's time over several points is */
    for (int point = 0; point < task->point_count; point++)
        mean *= pow(workload_flops(task->workload, task->points[point]), 1.0 / task->point_count);
    /* jq writes a larger number as an integer that cannot be read back. */
    task->flops = fmin(round(mean), 1e18);
    task->id = identify(task);
    return success();
}
