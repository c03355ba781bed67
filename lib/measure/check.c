#include "measure/qemu.h"
#include "measure/verify.h"

#include <math.h>

typedef struct {
    const char *path, *name;
} Library;

static void check_job(Child *child, const void *context)
{
    const Library *library = context;
    LoadedKernel kernel;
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

static Error check_on_both(Bench *bench, DataSet hard, const Library *library, Verdict *verdict)
{
    TRY(check_on_bench(bench, library->path, library->name, verdict));
    if (!verdict->passed)
        return success();
    TRY(bench_harden(bench, hard));
    return check_on_bench(bench, library->path, library->name, verdict);
}

Error check_library(const Task *task, const json_t *record, const char *path, const char *name,
                    Verdict *verdict, Error *weakness)
{
    if (qemu_is_needed(&task->target))
        return qemu_check_library(task, record, path, name, verdict, weakness);
    Bench bench;
    Error error = bench_prepare(task, 0, &bench);
    *weakness = bench.weakness;
    if (!error.failed)
        error = check_on_both(&bench, hard_data_for(record), &(Library){path, name}, verdict);
    bench_free(&bench);
    return error;
}
