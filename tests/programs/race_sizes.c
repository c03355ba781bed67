/* usage: race_sizes TASK SIZED.so FIXED.so
 * Times two exported kernels in turns, on the tensors of the task's --at, and prints the first's
 * speed over the second's, then the seconds of each. The second is for just those sizes, and so
 * takes none. tests/bench/sizes uses it. */
#include "measure/kernel.h"

#include <math.h>
#include <stdio.h>

enum { RUNNERS = 2 };

static const double batch_seconds = 0.01;

static void race_job(Child *child, const void *context)
{
    char *const *paths = context;
    Workload fixed = *child->bench->workload;
    fixed.sizes.count = 0;
    Bench fixed_bench = *child->bench;
    fixed_bench.workload = &fixed;
    Child fixed_child = {.bench = &fixed_bench, .report = child->report};
    Child *children[RUNNERS] = {child, &fixed_child};
    LoadedKernel kernels[RUNNERS];
    double seconds[RUNNERS] = {INFINITY, INFINITY};
    for (int i = 0; i < RUNNERS; i++) {
        if (!kernel_load(children[i], i, paths[i], child->bench->task->name, &kernels[i]) ||
            !kernel_create(&kernels[i], PLACE_AT_START))
            return;
    }
    for (int turn = 0; turn < RUNNERS * MAX_SAMPLES; turn++) {
        int i = turn % RUNNERS;
        double warm_up = 0;
        if (!kernel_call(&kernels[i], 0, PLACE_AT_START, 2, &warm_up) ||
            !kernel_call(&kernels[i], 0, PLACE_AT_START,
                         (int64_t)ceil(batch_seconds / fmin(warm_up, seconds[i])), &seconds[i]))
            return;
        Samples *samples = &child->report->samples[i];
        samples->seconds[samples->count++] = seconds[i];
        samples->turns++;
    }
}

static Error race(const json_t *record, char **paths)
{
    const Task *task = NULL;
    TRY(task_from_record(record, &task));
    Bench bench;
    Report report;
    Error error = bench_prepare(task, 0, (Effort){.level = EFFORT_SEARCH}, &bench);
    if (!error.failed)
        error = contain(&bench, true, race_job, (const void *)paths, &report);
    bench_free(&bench);
    TRY(error);
    if (!report.verdict.passed)
        return report.verdict.fault;
    printf("%.4f %.6g %.6g\n", paired_ratio(&report.samples[1], &report.samples[0]),
           lower_quartile(&report.samples[0]), lower_quartile(&report.samples[1]));
    return success();
}

int main(int argc, char **argv)
{
    json_t *record = argc == 4 ? json_load_file(argv[1], 0, NULL) : NULL;
    Error error = record ? race(record, argv + 2) : failure("usage: race_sizes TASK SIZED FIXED");
    json_decref(record);
    if (error.failed)
        fprintf(stderr, "%s\n", error.message);
    return error.failed;
}
