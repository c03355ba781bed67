/* The process ends at a signal, at a deadline, or once nobody is listening, but only between whole
 * lines of output. Nothing is buffered and its child dies with it, so there is nothing to clean up.
 */
#include "measure/run.h"

#include "base/clock.h"
#include "base/text.h"
#include "measure/result.h"
#include "target/host.h"

#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

#define HEARTBEAT_SECONDS 0.5
#define SHORTEST_ALARM 1e-3 /* a delay that rounded to 0 would disarm the timer */
#define LONGEST_ALARM 1e8   /* three years, which is as good as never */

static volatile sig_atomic_t status_so_far;
static double end_time;
static bool has_heartbeat;

/* In seconds; infinite without a deadline. */
static double lifetime_left(void)
{
    return end_time ? end_time - unix_seconds() : INFINITY;
}

static void on_alarm(int number)
{
    (void)number;
    if (!has_heartbeat || lifetime_left() <= 0)
        _exit(status_so_far);
    if (write(STDOUT_FILENO, "\n", 1) != 1)
        _exit(1);
}

/* `deadline` is a Unix time, or 0 for none. With `heartbeat`, an empty line is written twice a
 * second: the far end of a connection can tell a slow kernel from a frozen host by it, and this end
 * learns from a failed write that the far end has gone. */
static void lifetime_begin(double deadline, bool heartbeat)
{
    /* A shell starts a background job with SIGINT ignored. */
    (void)signal(SIGINT, SIG_DFL);
    end_time = deadline;
    has_heartbeat = heartbeat;
    double left = lifetime_left();
    if (left < SHORTEST_ALARM)
        _exit(0);
    if (heartbeat)
        on_alarm(0);
    double seconds = heartbeat ? HEARTBEAT_SECONDS : left;
    if (seconds >= LONGEST_ALARM)
        return;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    struct timeval delay = {(time_t)seconds, (suseconds_t)(fmod(seconds, 1) * 1e6)};
    setitimer(ITIMER_REAL, &(struct itimerval){.it_interval = delay, .it_value = delay}, NULL);
}

/* As record_write, but once the line is begun, a signal waits for its end. After a line that is
 * `failing`, the deadline gives exit status 1 and not 0, unless the problem was skipped. */
static Error write_whole(const json_t *record, bool failing)
{
    sigset_t all;
    sigset_t before;
    poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, -1);
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    Error error = record_write(record);
    if (failing && !problem_was_skipped())
        status_so_far = 1;
    sigprocmask(SIG_SETMASK, &before, NULL);
    return error;
}

/* Writes the record, or for `kiln remote` the problem that kept it from being measured. */
static Error answer(Run *run, json_t *record, Error problem)
{
    if (run->emulate || host_is_emulated())
        set_emulated(record);
    if (run->serve && problem.failed) {
        json_t *refusal = json_pack("{ss?}", "refusal", problem.message);
        refusal = refusal ? refusal : json_pack("{ss}", "refusal", "the reason is not UTF-8");
        Error error = write_whole(refusal, true);
        json_decref(refusal);
        return error;
    }
    if (run->serve)
        drop_embedded(record);
    note_problem(run->command, &run->problems, problem);
    bool forbidden = run->stream.strict && (record_failed(record) || run->stream.damaged > 0);
    return write_whole(record, forbidden || problem.failed);
}

static bool is_emulated(const Run *run, const Task *task)
{
    return task && run->emulate && !run->dry &&
           (target_is_gpu(&task->target) || qemu_is_needed(&task->target));
}

/* A race or a baseline follows an earlier call, which has said this. */
static void warn_of_weak_data(Run *run, const Task *task)
{
    Error *weakness = &run->session.weakness;
    if (weakness->failed && !run->race && !run->baseline &&
        !same_text(run->warned.hex, task->id.hex)) {
        fprintf(stderr, "kiln run: warning: %s: %s\n", task->name, weakness->message);
        run->warned = task->id;
    }
    *weakness = success();
}

static Error measure(Run *run, Arena *arena, const Task *task, json_t *record)
{
    Session *session = &run->session;
    if (run->dry) {
        set_fake(record, task, (uint64_t)run->seed);
        return success();
    }
    if (run->emulate && qemu_is_needed(&task->target))
        return qemu_run_record(arena, &task->target, record, run->check_only, run->hard_data,
                               session->timeout, &session->weakness);
    bool emulated = is_emulated(run, task);
    if (!run->check_only && !emulated)
        return session_time(session, arena, task, record);
    TRY(session_check(session, arena, task, record, DATA_PLAIN, emulated, !run->check_only));
    if (!run->hard_data || record_failed(record))
        return success();
    return session_check(session, arena, task, record, hard_data_for(record), emulated, false);
}

static void enter_race(Run *run, const Task *task, json_t *record, Error problem)
{
    Entrant entrant = {.record = json_incref(record), .problem = problem};
    if (task && !problem.failed)
        entrant.problem = find_artifact(&run->session.arena, record, &entrant.path);
    entrant.task = entrant.problem.failed ? NULL : task;
    PUSH(&run->session.arena, run->entrants, entrant);
}

/* What `kiln remote` sends ahead of a task's candidates: its named inputs, or its baseline. */
static Error take_preamble(Run *run, Arena *arena, const json_t *record)
{
    TRY(unpack_inputs(arena, record));
    return record_has_result(record) ? session_add_baseline(&run->session, record) : success();
}

static Error visit(Arena *arena, json_t *record, void *context)
{
    Run *run = context;
    const json_t *preamble = json_object_get(record, "preamble");
    if (run->serve && preamble && !json_object_get(record, "task"))
        return take_preamble(run, arena, preamble);
    const Task *task = NULL;
    if (record_begin(record, PIPE_RUN)) {
        Error error = run->check_only ? session_passing_task(&run->session, record, &task)
                                      : task_from_record(record, &task);
        if (error.failed)
            return run->serve ? answer(run, record, error)
                              : skip_record(run->command, &run->stream, error.message);
    }
    Error problem = task && !run->dry ? unpack_inputs(arena, record) : success();
    if (run->race && !run->dry && !is_emulated(run, task)) {
        enter_race(run, task, record, problem);
        return success();
    }
    if (task && !problem.failed) {
        problem = measure(run, arena, task, record);
        if (run->race)
            set_race(record, run->fake_race);
        warn_of_weak_data(run, task);
    }
    return answer(run, record, problem);
}

static Error hold_races(Run *run)
{
    /* The times must be written before the deadline, or the race was for nothing. */
    double end = seconds_now() + fmin(run->race_time, (0.9 * lifetime_left()) - 0.05);
    int races = count_races(run->entrants.items, run->entrants.count);
    for (int i = 0; i < run->entrants.count; i++) {
        Entrant *entrant = &run->entrants.items[i];
        if (entrant->task)
            (void)race_first_task(&run->session, entrant, run->entrants.count - i,
                                  (end - seconds_now()) / races--);
        TRY(answer(run, entrant->record, entrant->problem));
    }
    return success();
}

Error run_records(Run *run)
{
    lifetime_begin(run->deadline, run->serve);
    run->session.foreign_baseline = run->serve;
    run->session.effort.level = run->check_only ? EFFORT_FULL : EFFORT_SEARCH;
    run->fake_race = new_race_id();
    if (run->baseline)
        TRY(session_read_baseline(&run->session, run->command, run->baseline));
    TRY(read_records(run->command, &run->stream, visit, run));
    return hold_races(run);
}

void run_free(Run *run)
{
    for (int i = 0; i < run->entrants.count; i++)
        json_decref(run->entrants.items[i].record);
    session_free(&run->session);
}
