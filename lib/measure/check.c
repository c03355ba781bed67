#include "measure/qemu.h"
#include "measure/verify.h"

#include <math.h>

typedef struct {
    const char *path, *name;
} Library;

static void check_job(Child *child, const void *context)
{
    const Library *library = context;
    Kernel kernel;
    double seconds;
    if (kernel_load(child, 0, library->path, library->name, &kernel) &&
        verify_kernel(&kernel, true, INFINITY, &seconds))
        kernel_destroy(&kernel);
}

Error check_on_bench(const Bench *bench, const char *path, const char *name, Verdict *verdict)
{
    Report report;
    TRY(contain(bench, false, check_job, &(Library){path, name}, &report));
    *verdict = report.verdict;
    return success();
}

Error can_check_library(const Target *target)
{
    return qemu_is_needed(target) ? qemu_is_ready(target) : target_runs_here(target);
}

Error check_library(const Task *task, const char *path, const char *name, Verdict *verdict)
{
    if (qemu_is_needed(&task->target))
        return qemu_check_library(task, path, name, verdict);
    Bench bench;
    Error error = bench_prepare(task, 0, &bench);
    if (!error.failed)
        error = check_on_bench(&bench, path, name, verdict);
    bench_free(&bench);
    return error;
}
