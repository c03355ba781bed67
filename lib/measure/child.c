#include "measure/child.h"

#include "base/lock.h"
#include "base/shortage.h"
#include "target/host.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { TICK_MILLISECONDS = 20 };

static const char *const step_names[] = {[STEP_LOAD] = "loading",
                                         [STEP_CREATE] = "create",
                                         [STEP_RUN] = "run",
                                         [STEP_DESTROY] = "destroy",
                                         [STEP_OURS] = "checking"};

static Report *own_report; /* in a child, for its handlers */

double seconds_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + ((double)time.tv_nsec * 1e-9);
}

void child_step(Child *child, CallStep step, double time_limit)
{
    child->report->step = step;
    child->report->steps++;
    child->report->time_limit = time_limit;
    errno = 0; /* so that it tells of this step, if the child dies */
}

bool child_blame(Child *child, FaultKind kind, Error fault)
{
    child->report->verdict = (Verdict){.kind = kind, .fault = fault};
    return false;
}

bool child_try(Child *child, Error trouble)
{
    if (trouble.failed)
        child->report->trouble = trouble;
    return !trouble.failed;
}

bool child_lacks_memory(Child *child)
{
    child->report->shortage = SHORT_OF_MEMORY;
    return false;
}

/* On return the access is tried again, and with the handler gone it ends the child. */
static void note_crash(int number, siginfo_t *information, void *context)
{
    (void)context;
    if (memory_ran_out() || stack_ran_out(information))
        own_report->shortage = SHORT_OF_MEMORY;
    if (information->si_code > 0)
        own_report->fault_address = information->si_addr;
    else
        (void)raise(number);
}

/* libgomp exits if it cannot start a thread, and errno still says why. */
static void note_exit(void)
{
    if (errno == EAGAIN)
        own_report->shortage = SHORT_OF_THREADS;
    else if (memory_ran_out())
        own_report->shortage = SHORT_OF_MEMORY;
    _exit(1);
}

/* Left to itself libgomp binds threads to CPUs by number, and neighbours by number often share a
 * core. */
void set_threads(Arena *arena, int threads, bool timing)
{
    setenv("OMP_NUM_THREADS", arena_format(arena, "%d", threads), 1);
    setenv("OMP_DYNAMIC", "false", 1);
    const char *places = timing && threads > 1 ? host_places(arena, threads) : NULL;
    if (!places || getenv("OMP_PROC_BIND"))
        return;
    setenv("OMP_PROC_BIND", "true", 1);
    if (!getenv("GOMP_CPU_AFFINITY"))
        setenv("OMP_PLACES", places, 0);
}

static void become_child(pid_t parent, Report *report)
{
    own_report = report;
    become_expendable(note_crash, note_exit);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(1);
    /* A signal to the whole group must not look like a crash. The child ends with its parent. */
    (void)signal(SIGINT, SIG_IGN);
    (void)signal(SIGTERM, SIG_IGN);
    (void)signal(SIGHUP, SIG_IGN);
    /* Stdin and stdout carry records. */
    close(STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
}

/* Returns false if a step overran. Counting ticks, not reading the clock, leaves out the time that
 * both processes spend stopped. */
static bool watch(int pipe_end, const Report *report)
{
    long seen = -1;
    double waited = 0;
    for (;;) {
        if (poll(&(struct pollfd){.fd = pipe_end, .events = POLLIN}, 1, TICK_MILLISECONDS) > 0)
            return true;
        double limit = report->time_limit;
        long steps = report->steps;
        waited = steps == seen ? waited + (TICK_MILLISECONDS * 1e-3) : 0;
        seen = steps;
        if (waited > limit)
            return false;
    }
}

static Error explain_access(const Bench *bench, const Report *report, const Scene *scene)
{
    const char *address = report->fault_address;
    for (int t = 0; t < bench->workload->tensors.count; t++) {
        const Tensor *tensor = &bench->workload->tensors.items[t];
        const Scene *owner = tensor->role == ROLE_CONST ? bench->scenes.items[0] : scene;
        const TensorMemory *buffer = &owner->buffers[t];
        for (int place = 0; place < PLACE_COUNT; place++) {
            if (!region_is_near(&buffer->regions[place], address))
                continue;
            const char *start = buffer->at[tensor->body ? (int)report->placement : place];
            if (address < start || address >= start + buffer->bytes)
                return failure("reached out of bounds, %s of '%s'",
                               address < start ? "before the start" : "past the end", tensor->name);
            if (tensor->role == ROLE_CONST && report->step != STEP_CREATE)
                return failure("used the caller's copy of the constant '%s'", tensor->name);
            return failure("wrote to '%s', which is read-only", tensor->name);
        }
    }
    return failure("crashed: %s", strsignal(SIGSEGV));
}

static void explain_death(const Bench *bench, bool overran, int status, Report *report)
{
    /* A stray write may have reached the report itself. */
    const Scene *scene =
        bench->scenes.items[(unsigned)report->scene % (unsigned)bench->scenes.count];
    const char *step = step_names[(unsigned)report->step % COUNT(step_names)];
    report->placement = (unsigned)report->placement % PLACE_COUNT;
    Error cause = failure("ended the process");
    if (overran)
        cause = failure("took more than %.3g s", (double)report->time_limit);
    else if (report->fault_address)
        cause = explain_access(bench, report, scene);
    else if (WIFSIGNALED(status))
        cause = failure("crashed: %s", strsignal(WTERMSIG(status)));
    Arena arena = {0};
    const char *label = report->step == STEP_RUN ? scene_label(&arena, bench, scene) : "";
    report->verdict = (Verdict){.kind = overran ? FAULT_RUN_TIMEOUT : FAULT_RUNTIME,
                                .fault = failure("%s%s %s", step, label, cause.message)};
    arena_free(&arena);
}

static Error explain_shortage(const Bench *bench, Shortage shortage)
{
    if (shortage == SHORT_OF_THREADS)
        return failure("cannot run %s: the system will not start %d threads; see ulimit -u and "
                       "the control group's limit",
                       bench->task->name, bench->task->target.threads);
    if (shortage == SHORT_OF_MEMORY)
        return failure("cannot run a candidate of %s: " SHORTAGE_WORDS " %s", bench->task->name,
                       host_memory_limit());
    return success();
}

/* `killed` says that someone else sent the child SIGKILL. */
static Error supervise(const Bench *bench, bool timing, ChildJob *job, const void *context,
                       Report *report, bool *killed)
{
    int ends[2]; /* never written: its closing says that the child is gone */
    if (pipe2(ends, O_CLOEXEC) != 0)
        return failure("cannot make a pipe: %s", strerror(errno));
    pid_t parent = getpid();
    pid_t process = fork();
    if (process == 0) {
        become_child(parent, report);
        Child child = {.bench = bench, .report = report};
        set_threads(&child.arena, bench->task->target.threads, timing);
        job(&child, context);
        report->finished = true;
        _exit(0);
    }
    int cause = errno;
    close(ends[1]);
    bool overran = process > 0 && !watch(ends[0], report);
    close(ends[0]);
    if (process < 0)
        return failure("cannot start a process: %s%s", strerror(cause),
                       cause == EAGAIN ? "; see ulimit -u and the control group's limit" : "");
    if (overran && host_memory_is_full())
        report->shortage = SHORT_OF_MEMORY;
    kill(process, SIGKILL);
    int status = 0;
    while (waitpid(process, &status, 0) < 0 && errno == EINTR)
        continue;
    *killed = !report->finished && !overran && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    if (!report->finished)
        explain_death(bench, overran, status, report);
    const char *coverage = bench->sampled ? "sample" : "all";
    report->verdict.checked = bench->partial ? "partial" : coverage;
    return report->trouble;
}

Error contain(const Bench *bench, bool timing, ChildJob *job, const void *context, Report *report)
{
    Region shared = {0};
    if (!region_map(&shared, sizeof *report, true)) {
        region_unmap(&shared);
        return failure("out of memory");
    }
    Report *live = (Report *)shared.start;
    Error error = machine_lock(timing ? LOCK_TO_TIME : LOCK_TO_COMPILE);
    /* A machine that shuts down kills any kernel, so once proves nothing. */
    bool killed = true;
    for (int attempt = 0; attempt < 2 && killed && !error.failed; attempt++) {
        *live = (Report){.time_limit = INFINITY, .step = STEP_OURS, .verdict.passed = true};
        int64_t kills = attempt > 0 ? host_memory_kills() : 0;
        error = supervise(bench, timing, job, context, live, &killed);
        if (killed && attempt > 0 && host_memory_kills() > kills)
            live->shortage = SHORT_OF_MEMORY;
        if (!error.failed)
            error = explain_shortage(bench, live->shortage);
    }
    machine_unlock();
    memcpy(report, live, sizeof *report);
    region_unmap(&shared);
    return error;
}
