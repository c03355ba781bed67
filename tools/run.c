/* kiln run: checks and times built candidates. */
#include "base/problems.h"
#include "base/text.h"
#include "measure/emulation.h"
#include "measure/lifetime.h"
#include "measure/qemu.h"
#include "measure/race.h"
#include "measure/result.h"
#include "target/host.h"

#include <math.h>
#include <stdio.h>

typedef struct {
    const Command *command;
    Stream stream;
    Session session;
    bool race, dry, describe, check_only, hard_data, serve, emulate;
    double race_time, deadline;
    int64_t seed;
    const char *baseline;
    Id fake_race;
    Id warned; /* the last task whose test data was weak */
    LIST(Entrant) entrants;
    Problems problems;
} Run;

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

static Error check(Run *run, Arena *arena, const Task *task, json_t *record, DataSet data)
{
    run->session.data = data;
    return is_emulated(run, task) ? emulate_record(&run->session, arena, task, record, false)
                                  : session_check(&run->session, arena, task, record);
}

static Error measure(Run *run, Arena *arena, const Task *task, json_t *record)
{
    bool in_qemu = is_emulated(run, task) && !target_is_gpu(&task->target);
    if (run->check_only && !in_qemu) {
        TRY(check(run, arena, task, record, DATA_PLAIN));
        return run->hard_data && !record_failed(record)
                   ? check(run, arena, task, record, hard_data_for(record))
                   : success();
    }
    if (is_emulated(run, task)) {
        QemuJob checking = run->hard_data ? QEMU_CHECK_HARD : QEMU_CHECK;
        if (in_qemu)
            TRY(qemu_run_record(&task->target, record, run->check_only ? checking : QEMU_TIME,
                                run->session.timeout, &run->session.weakness));
        else
            TRY(emulate_record(&run->session, arena, task, record, true));
        if (run->race)
            set_race(record, run->fake_race);
        return success();
    }
    if (!run->dry)
        return session_time(&run->session, arena, task, record);
    set_fake(record, task, (uint64_t)run->seed);
    if (run->race)
        set_race(record, run->fake_race);
    return success();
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
            entrant->problem = race_first_task(&run->session, entrant, run->entrants.count - i,
                                               (end - seconds_now()) / races--);
        TRY(answer(run, entrant->record, entrant->problem));
    }
    return success();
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
    lifetime_begin(run->deadline, run->serve);
    run->session.foreign_baseline = run->serve;
    run->fake_race = new_race_id();
    if (run->baseline)
        TRY(session_read_baseline(&run->session, run->command, run->baseline));
    TRY(read_records(run->command, &run->stream, visit, run));
    return hold_races(run);
}

static void run_free(Run *run)
{
    for (int i = 0; i < run->entrants.count; i++)
        json_decref(run->entrants.items[i].record);
    session_free(&run->session);
}

int main(int argc, char **argv)
{
    Run run = {.race_time = 2};
    Method *method = &run.session.method;
    const Option options[] = {
        {"timeout", .number = &run.session.timeout, .value = "S",
         .help = "give up on a call after S seconds (default: by the size of the task)"},
        {"baseline", .text = &run.baseline, .value = "FILE",
         .help = "give times on the scale of each task's records in FILE"},
        {"race", .flag = &run.race, .help = "time the whole input afresh, interleaved"},
        {"race-time", .number = &run.race_time, .value = "S",
         .help = "spend about S seconds on the race in all (default 2)"},
        {"repeats", .integer = &method->repeats, .value = "N",
         .help = "take N samples of every candidate (default: more of the better ones)"},
        {"min-time", .number = &method->min_time, .value = "S",
         .help = "call the kernel for at least S seconds in each sample"},
        {"flush-cache", .flag = &method->flush, .help = "empty the caches before each timed call"},
        {"cool-down", .number = &method->cool_down, .value = "S",
         .help = "rest for S seconds before each candidate, and each turn of a race"},
        {"check-only", .flag = &run.check_only, .help = "check the results without timing"},
        {"hard-data", .flag = &run.hard_data,
         .help = "with --check-only, also check on ties, zeros, masks and wide magnitudes"},
        {"emulate", .flag = &run.emulate,
         .help = "emulate what this machine cannot run, and mark all times as emulated"},
        {"deadline", .number = &run.deadline, .value = "TIME",
         .help = "stop at this Unix time, dropping the candidates that are left"},
        {"dry", .flag = &run.dry, .help = "give fake times, and run nothing"},
        {"seed", .integer = &run.seed, .value = "S", .help = "of the fake times (default 0)"},
        {"describe", .flag = &run.describe, .help = "print this machine's target as JSON"},
        {"serve", .flag = &run.serve, .help = "be the far end of `kiln remote`"},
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
        else if (run.hard_data && !run.check_only)
            status = usage_error(&command, "--hard-data goes with --check-only");
        else if (method->repeats > MAX_SAMPLES)
            status = usage_error(
                &command, "--repeats is at most %d; --min-time makes samples longer", MAX_SAMPLES);
        else
            status = stream_status(&command, &run.stream, run_all(&run));
    }
    run_free(&run);
    return status ? status : run.problems.last.failed;
}
