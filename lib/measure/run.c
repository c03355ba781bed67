#include "measure/run.h"

#include "base/text.h"
#include "measure/emulation.h"
#include "measure/lifetime.h"
#include "measure/qemu.h"
#include "measure/result.h"
#include "target/host.h"

#include <math.h>
#include <stdio.h>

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
    Session *session = &run->session;
    if (run->dry) {
        set_fake(record, task, (uint64_t)run->seed);
        return success();
    }
    if (run->emulate && qemu_is_needed(&task->target)) {
        QemuJob checking = run->hard_data ? QEMU_CHECK_HARD : QEMU_CHECK;
        return qemu_run_record(arena, &task->target, record, run->check_only ? checking : QEMU_TIME,
                               session->timeout, &session->weakness);
    }
    if (!run->check_only)
        return is_emulated(run, task) ? emulate_record(session, arena, task, record, true)
                                      : session_time(session, arena, task, record);
    TRY(check(run, arena, task, record, DATA_PLAIN));
    return run->hard_data && !record_failed(record)
               ? check(run, arena, task, record, hard_data_for(record))
               : success();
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
            entrant->problem = race_first_task(&run->session, entrant, run->entrants.count - i,
                                               (end - seconds_now()) / races--);
        TRY(answer(run, entrant->record, entrant->problem));
    }
    return success();
}

Error run_records(Run *run)
{
    lifetime_begin(run->deadline, run->serve);
    run->session.foreign_baseline = run->serve;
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
