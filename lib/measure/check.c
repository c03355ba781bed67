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

static Error check_natively(Bench *bench, const Task *task, const json_t *record, const char *path,
                            const char *name, Verdict *verdict, Error *weakness)
{
    TRY(bench_prepare(task, 0, bench));
    *weakness = bench->weakness;
    TRY(check_on_bench(bench, path, name, verdict));
    if (!verdict->passed)
        return success();
    TRY(bench_harden(bench, hard_data_for(record)));
    return check_on_bench(bench, path, name, verdict);
}

Error check_library(const Task *task, const json_t *record, const char *path, const char *name,
                    Verdict *verdict, Error *weakness)
{
    Arena arena = {0};
    Bench bench = {0};
    *weakness = success();
    Error error = qemu_is_needed(&task->target)
                      ? qemu_check_library(&arena, task, record, path, name, verdict, weakness)
                      : check_natively(&bench, task, record, path, name, verdict, weakness);
    bench_free(&bench);
    arena_free(&arena);
    return error;
}
