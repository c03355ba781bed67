/* kiln run: checks and times built candidates. */
#include "base/text.h"
#include "measure/race.h"
#include "measure/result.h"

#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

typedef struct {
    const Command *command;
    Stream stream;
    Session session;
    bool race, dry, describe, check_only;
    double race_time, deadline;
    int64_t seed;
    const char *baseline;
    Id fake_race;
    LIST(Entrant) entrants;
    Error last_problem;
} Run;

/* The exit status so far, for the deadline's handler. */
static volatile sig_atomic_t status_so_far;

/* Nothing is buffered and the child dies with this process, so there is nothing to clean up. */
static void meet_deadline(int number)
{
    (void)number;
    _exit(status_so_far);
}

static double time_left(const Run *run)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return run->deadline ? run->deadline - (double)now.tv_sec - ((double)now.tv_nsec * 1e-9)
                         : INFINITY;
}

static void prepare_to_stop(const Run *run)
{
    /* A shell starts a background job with SIGINT ignored. */
    (void)signal(SIGINT, SIG_DFL);
    double left = time_left(run);
    if (left < 1e-3)
        meet_deadline(0);
    if (left > 1e8)
        return;
    (void)signal(SIGALRM, meet_deadline);
    struct timeval delay = {(time_t)left, (suseconds_t)(fmod(left, 1) * 1e6)};
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = delay}, NULL);
}

/* Once a line is begun, a signal waits for its end. */
static Error write_whole(const Run *run, const json_t *record)
{
    sigset_t all;
    sigset_t before;
    poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, -1);
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    Error error = record_write(record);
    if (run->stream.strict && (record_failed(record) || run->stream.damaged > 0))
        status_so_far = 1;
    sigprocmask(SIG_SETMASK, &before, NULL);
    return error;
}

/* What is no candidate's fault fails the job, but the other records still get their turn. */
static void note_problem(Run *run, Error problem)
{
    if (!problem.failed || same_text(problem.message, run->last_problem.message))
        return;
    status_so_far = exit_status(run->command, problem);
    run->last_problem = problem;
}

static Error measure(Run *run, Arena *arena, const Task *task, json_t *record)
{
    if (run->check_only)
        return session_check(&run->session, arena, task, record);
    if (!run->dry)
        return session_time(&run->session, arena, task, record);
    set_fake(record, task, (uint64_t)run->seed);
    if (run->race)
        set_race(record, run->fake_race);
    return success();
}

static void enter_race(Run *run, const Task *task, json_t *record)
{
    Entrant entrant = {.record = json_incref(record)};
    Error problem = task ? find_artifact(&run->session.arena, record, &entrant.path) : success();
    note_problem(run, problem);
    entrant.task = problem.failed ? NULL : task;
    PUSH(&run->session.arena, run->entrants, entrant);
}

static Error visit(Arena *arena, json_t *record, void *context)
{
    Run *run = context;
    const Task *task = NULL;
    if (record_begin(record, PIPE_RUN)) {
        Error error = run->check_only ? session_passing_task(&run->session, record, &task)
                                      : task_from_record(record, &task);
        if (error.failed)
            return skip_record(run->command, &run->stream, error.message);
    }
    if (run->race && !run->dry) {
        enter_race(run, task, record);
        return success();
    }
    if (task)
        note_problem(run, measure(run, arena, task, record));
    return write_whole(run, record);
}

static Error hold_races(Run *run)
{
    /* The times must be written before the deadline, or the race was for nothing. */
    double end = seconds_now() + fmin(run->race_time, (0.9 * time_left(run)) - 0.05);
    int races = count_races(run->entrants.items, run->entrants.count);
    for (int i = 0; i < run->entrants.count; i++) {
        Entrant *entrant = &run->entrants.items[i];
        if (entrant->task)
            note_problem(run, race_first_task(&run->session, entrant, run->entrants.count - i,
                                              (end - seconds_now()) / races--));
        TRY(write_whole(run, entrant->record));
    }
    return success();
}

typedef struct {
    Stream stream;
    Ranking *ranking;
} Baseline;

static Error visit_baseline(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    Baseline *baseline = context;
    if (ranking_check(record).failed)
        return success();
    return ranking_add_visited(baseline->ranking, record, &baseline->stream);
}

static Error read_baseline(Run *run)
{
    Baseline baseline = {{.may_be_unreadable = true, .only = ranking_fields}, ranking_new(0)};
    PUSH(&run->session.arena, baseline.stream.files, run->baseline);
    run->session.baseline = baseline.ranking;
    return read_records(run->command, &baseline.stream, visit_baseline, &baseline);
}

static Error describe_host(Arena *arena)
{
    Target target;
    TRY(target_from_name(arena, "host", &target));
    json_t *json = target_to_json(&target);
    Error error = record_write(json);
    json_decref(json);
    return error;
}

static Error run_all(Run *run)
{
    if (run->describe)
        return describe_host(&run->session.arena);
    prepare_to_stop(run);
    run->fake_race = new_race_id();
    if (run->baseline)
        TRY(read_baseline(run));
    TRY(read_records(run->command, &run->stream, visit, run));
    return hold_races(run);
}

static void run_free(Run *run)
{
    for (int i = 0; i < run->entrants.count; i++)
        json_decref(run->entrants.items[i].record);
    if (run->session.baseline)
        ranking_free(run->session.baseline);
    session_free(&run->session);
}

int main(int argc, char **argv)
{
    Run run = {.race_time = 2};
    const Option options[] = {
        {"timeout", .number = &run.session.timeout, .value = "S",
         .help = "give up on a call after S seconds (default: by the size of the task)"},
        {"baseline", .text = &run.baseline, .value = "FILE",
         .help = "give times on the scale of each task's records in FILE"},
        {"race", .flag = &run.race, .help = "time the whole input afresh, interleaved"},
        {"race-time", .number = &run.race_time, .value = "S",
         .help = "spend about S seconds on the race in all (default 2)"},
        {"check-only", .flag = &run.check_only, .help = "check the results without timing"},
        {"deadline", .number = &run.deadline, .value = "TIME",
         .help = "stop at this Unix time, dropping the candidates that are left"},
        {"dry", .flag = &run.dry, .help = "give fake times, and run nothing"},
        {"seed", .integer = &run.seed, .value = "S", .help = "of the fake times (default 0)"},
        {"describe", .flag = &run.describe, .help = "print this machine's target as JSON"},
        STRICT_OPTION(run.stream),
        {0},
    };
    const Command command = {"run", "[FILE...]", "Check and time built candidates.",
                             "kiln build candidates.jsonl | kiln run >> db.jsonl", options};
    run.command = &command;
    int status;
    if (parse_options(&run.session.arena, &command, argc, argv, &run.stream.files, &status)) {
        if (run.check_only && (run.race || run.dry))
            status = usage_error(&command, "--check-only gives no times, so it excludes --%s",
                                 run.race ? "race" : "dry");
        else
            status = stream_status(&command, &run.stream, run_all(&run));
    }
    run_free(&run);
    return status ? status : status_so_far;
}
