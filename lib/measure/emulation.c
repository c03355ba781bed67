#include "measure/emulation.h"

#include "base/text.h"
#include "measure/emulator.h"
#include "measure/result.h"
#include "measure/verify.h"
#include "record/embed.h"
#include "target/cuda.h"

#include <dlfcn.h>
#include <math.h>
#include <unistd.h>

/* How much longer than a CPU's kernel an emulated one may take, unless a timeout was given. */
enum { SLOWDOWN = 100 };

typedef struct {
    const char *path;
    double slowdown;
} Job;

/* The thread that is to blame is in the middle of the kernel, so there is no returning. */
static void end_child(Error fault, void *context)
{
    Child *child = context;
    child_blame(child, FAULT_RUNTIME, fault);
    child->report->finished = true;
    _exit(0);
}

static bool attach_emulator(Child *child, const char *path)
{
    Emulator **variable = (Emulator **)dlsym(dlopen(path, RTLD_NOW), "kernel_emulator");
    if (!variable)
        return child_trouble(child, failure("not a kernel to emulate: %s", dlerror()));
    *variable = emulator_start(end_child, child);
    return true;
}

static void emulate_job(Child *child, const void *context)
{
    const Job *job = context;
    for (int i = 0; i < child->bench->scenes.count; i++)
        child->bench->scenes.items[i]->time_limit *= job->slowdown;
    LoadedKernel kernel;
    if (kernel_load(child, 0, job->path, "kernel", &kernel) && attach_emulator(child, job->path) &&
        verify_kernel(&kernel, true, INFINITY, &child->report->samples[0].seconds[0]))
        kernel_destroy(&kernel);
}

/* A bench is only prepared for a task that runs here, so the session gets one for the host. */
static Error host_bench(Session *session, const Task *task, const Bench **bench)
{
    for (int i = 0; i < session->bench_count; i++) {
        const Task *known = session->benches[i].task;
        if (!target_is_gpu(&known->target) && same_text(known->id.hex, task->id.hex))
            return session_bench(session, known, bench);
    }
    Task *on_host = arena_copy(&session->arena, task, sizeof *task);
    TRY(cuda_host_target(&session->arena, &on_host->target));
    return session_bench(session, on_host, bench);
}

static Error find_emulation(Arena *arena, const json_t *record, const char **path)
{
    json_t *artifact = json_object_get(record, "artifact");
    json_t *emulation = json_object_get(artifact, "emulation");
    if (artifact && !emulation)
        return failure("the record was built for a GPU alone; run `kiln build --emulate`");
    json_t *stand_in = json_pack("{s:O*}", "artifact", emulation);
    Error error = find_artifact(arena, stand_in, path);
    json_decref(stand_in);
    return error;
}

Error emulate_record(Session *session, Arena *arena, const Task *task, json_t *record, bool timed)
{
    const char *path = NULL;
    const Bench *bench = NULL;
    Report report;
    TRY(find_emulation(arena, record, &path));
    TRY(host_bench(session, task, &bench));
    TRY(contain(bench, false, emulate_job, &(Job){path, session->timeout > 0 ? 1 : SLOWDOWN},
                &report));
    double seconds = report.samples[0].seconds[0]; /* of one emulated call */
    Timing timing = {report.verdict, seconds, .samples = {.count = 1, .seconds = {seconds}}};
    if (timed)
        set_measured(record, &timing);
    else
        set_checked(record, &timing.verdict);
    return success();
}
