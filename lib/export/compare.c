#include "export/compare.h"

#include "artifact/artifact.h"
#include "base/integer.h"
#include "base/text.h"
#include "export/choose.h"
#include "measure/race.h"
#include "measure/result.h"

#include <stdio.h>

/* A gate must not fail on one disturbed race, so a slowdown has to show in this many. */
enum { MOST_RACES = 3 };

enum { OLDER, NEWER, SIDES };

typedef struct {
    const Task *task;
    const Choice *choices[SIDES]; /* NULL where a database has no candidate of the task */
    double seconds[SIDES];        /* 0 if it was not timed */
    Error faults[SIDES];          /* why a kernel is no good */
    Error problem;                /* what kept it from being raced, though it can run here */
    Error foreign;                /* why it cannot run here */
    bool same_code;
} Pair;

typedef LIST(Pair) Pairs;

typedef enum { PAIR_PASSED, PAIR_NOT_COMPARED, PAIR_FAILED } PairOutcome;

typedef struct {
    const Command *command;
    Gate gate;
    Stream streams[SIDES];
    Choices choices[SIDES];
    ArtifactBuilder builder;
    Session session;
} Job;

static Pair *find_pair(Arena *arena, Pairs *pairs, const Task *task)
{
    for (int i = 0; i < pairs->count; i++) {
        if (same_text(pairs->items[i].task->id.hex, task->id.hex))
            return &pairs->items[i];
    }
    PUSH(arena, *pairs, (Pair){.task = task});
    return &pairs->items[pairs->count - 1];
}

/* One for each task.id, in the order of their first records. */
static Pairs pair_choices(Arena *arena, const Choices choices[SIDES])
{
    Pairs pairs = {0};
    for (int side = 0; side < SIDES; side++) {
        for (int i = 0; i < choices[side].count; i++) {
            const Choice *choice = &choices[side].items[i];
            /* A task that never had a kernel is nothing to be measured against. */
            if (!choice->record && !(choice->all_failed && side == NEWER))
                continue;
            Pair *pair = find_pair(arena, &pairs, choice->task);
            pair->choices[side] = choice;
            if (!choice->record)
                pair->faults[side] = failure("every candidate failed");
        }
    }
    return pairs;
}

static bool is_timed(const Pair *pair)
{
    return pair->seconds[OLDER] > 0 && pair->seconds[NEWER] > 0;
}

static bool pair_is_slower(const Pair *pair, double allowed)
{
    return is_timed(pair) && pair->seconds[NEWER] > pair->seconds[OLDER] * (1 + allowed);
}

static PairOutcome pair_outcome(const Pair *pair, double allowed)
{
    if (pair->faults[OLDER].failed || pair->faults[NEWER].failed || pair->problem.failed ||
        pair_is_slower(pair, allowed))
        return PAIR_FAILED;
    return is_timed(pair) ? PAIR_PASSED : PAIR_NOT_COMPARED;
}

static const char *verdict(Arena *arena, const Pair *pair, double allowed)
{
    for (int side = NEWER; side >= OLDER; side--) {
        if (pair->faults[side].failed)
            return arena_format(arena, "FAILED in %s: %s", side == NEWER ? "new" : "old",
                                pair->faults[side].message);
    }
    if (pair->problem.failed)
        return arena_format(arena, "FAILED to run: %s", pair->problem.message);
    if (!pair->choices[OLDER] || !pair->choices[NEWER])
        return pair->choices[OLDER] ? "only in old" : "only in new";
    if (pair->foreign.failed)
        return arena_format(arena, "skipped: %s", pair->foreign.message);
    if (pair_is_slower(pair, allowed))
        return "SLOWER";
    return pair->same_code ? "ok, the same code" : "ok";
}

enum { NAME, TASK, TARGET, THREADS, OLD_TIME, NEW_TIME, CHANGE, VERDICT, COLUMNS };

typedef struct {
    const char *cells[COLUMNS];
} Row;

static Row pair_row(Arena *arena, const Pair *pair, double allowed)
{
    const Task *task = pair->task;
    Row row = {{pair->choices[pair->choices[NEWER] ? NEWER : OLDER]->name,
                arena_format(arena, "%.8s", task->id.hex), task->target.cpu,
                arena_format(arena, "%d", task->target.threads), "-", "-", "-",
                verdict(arena, pair, allowed)}};
    for (int side = 0; side < SIDES; side++) {
        if (pair->seconds[side] > 0)
            row.cells[OLD_TIME + side] = arena_format(arena, "%.3f", pair->seconds[side] * 1e6);
    }
    if (is_timed(pair))
        row.cells[CHANGE] = arena_format(arena, "%+.1f%%",
                                         100 * ((pair->seconds[NEWER] / pair->seconds[OLDER]) - 1));
    return row;
}

static void print_table(Arena *arena, const Pairs *pairs, double allowed)
{
    LIST(Row) rows = {0};
    PUSH(arena, rows,
         (Row){{"name", "task", "target", "threads", "old us", "new us", "time", "verdict"}});
    for (int i = 0; i < pairs->count; i++)
        PUSH(arena, rows, pair_row(arena, &pairs->items[i], allowed));
    int widths[VERDICT] = {0};
    for (int i = 0; i < rows.count; i++) {
        for (int column = 0; column < VERDICT; column++)
            widths[column] =
                (int)larger(widths[column], (int64_t)strlen(rows.items[i].cells[column]));
    }
    for (int i = 0; i < rows.count; i++) {
        for (int column = 0; column < VERDICT; column++)
            printf("%*s  ", column < THREADS ? -widths[column] : widths[column],
                   rows.items[i].cells[column]);
        printf("%s\n", rows.items[i].cells[VERDICT]);
    }
}

static void note_fault(Pair *pair, int side, const json_t *record)
{
    if (record_failed(record))
        pair->faults[side] = failure("%s: %s", record_text(record, "error", "kind"),
                                     record_text(record, "error", "message"));
}

/* Nothing that the database says of an artifact or a time is trusted. */
static Error enter(Job *job, Arena *arena, Pair *pair, int side, Entrant *entrant)
{
    if (!pair->choices[side] || !pair->choices[side]->record)
        return success();
    json_t *record = entrant->record = json_deep_copy(pair->choices[side]->record);
    TRY(unpack_inputs(arena, record));
    record_begin(record, PIPE_BUILD);
    TRY(build_artifact(&job->builder, arena, record));
    note_fault(pair, side, record);
    return record_failed(record) ? success() : find_artifact(arena, record, &entrant->path);
}

static Error race_once(Job *job, Pair *pair, Entrant *entrants)
{
    for (int side = 0; side < SIDES; side++)
        entrants[side].task = entrants[side].path ? pair->task : NULL;
    int first = entrants[OLDER].task ? OLDER : NEWER;
    if (!entrants[first].task)
        return success();
    TRY(race_first_task(&job->session, entrants + first, SIDES - first, job->gate.race_time));
    for (int side = first; side < SIDES; side++) {
        const json_t *record = entrants[side].record;
        if (!entrants[side].path)
            continue;
        note_fault(pair, side, record);
        pair->seconds[side] =
            json_number_value(json_object_get(json_object_get(record, "result"), "seconds"));
    }
    return success();
}

static Error race_pair(Job *job, Arena *arena, Pair *pair, Entrant *entrants)
{
    for (int side = 0; side < SIDES; side++)
        TRY(enter(job, arena, pair, side, &entrants[side]));
    pair->same_code = entrants[OLDER].path && entrants[NEWER].path &&
                      same_text(entrants[OLDER].path, entrants[NEWER].path);
    for (int race = 0; race == 0 || (race < MOST_RACES && pair_is_slower(pair, job->gate.allowed));
         race++)
        TRY(race_once(job, pair, entrants));
    return success();
}

static void compare_pair(Job *job, Arena *arena, Pair *pair)
{
    pair->foreign = target_runs_here(&pair->task->target);
    if (pair->foreign.failed || !pair->choices[NEWER])
        return;
    Entrant entrants[SIDES] = {0};
    pair->problem = race_pair(job, arena, pair, entrants);
    for (int side = 0; side < SIDES; side++)
        json_decref(entrants[side].record);
}

static Error compare_all(Job *job, Arena *arena, const char *const *paths)
{
    for (int side = 0; side < SIDES; side++) {
        PUSH(arena, job->streams[side].files, paths[side]);
        TRY(choices_read(arena, job->command, &job->streams[side], &job->choices[side]));
    }
    Pairs pairs = pair_choices(arena, job->choices);
    int counts[PAIR_FAILED + 1] = {0};
    for (int i = 0; i < pairs.count; i++) {
        compare_pair(job, arena, &pairs.items[i]);
        counts[pair_outcome(&pairs.items[i], job->gate.allowed)]++;
    }
    if (pairs.count > 0)
        print_table(arena, &pairs, job->gate.allowed);
    fflush(stdout);
    if (counts[PAIR_FAILED] > 0)
        return failure("%d of %d tasks failed, or are more than %g%% slower", counts[PAIR_FAILED],
                       pairs.count, 100 * job->gate.allowed);
    if (counts[PAIR_PASSED] == 0)
        return failure("nothing was compared: no task that runs here has a kernel in both");
    int64_t damaged = job->streams[OLDER].damaged + job->streams[NEWER].damaged;
    if (job->gate.strict && damaged + counts[PAIR_NOT_COMPARED] > 0)
        return failure("--strict: damaged lines: %lld, tasks not compared: %d", (long long)damaged,
                       counts[PAIR_NOT_COMPARED]);
    return success();
}

Error compare_databases(Arena *arena, const Command *command, const char *const paths[2], Gate gate)
{
    Job job = {command, gate, .builder.timeout = PATIENT_BUILD_SECONDS};
    Error error = compare_all(&job, arena, paths);
    worker_stop(&job.builder.worker);
    session_free(&job.session);
    for (int side = 0; side < SIDES; side++)
        choices_free(&job.choices[side]);
    return error;
}
