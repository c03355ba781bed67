/* kiln compare: rebuilds, checks and races the best kernels of two databases. */
#include "export/compare.h"
#include "artifact/artifact.h"
#include "base/text.h"
#include "measure/race.h"
#include "measure/result.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* A gate must not fail on one disturbed race, so a slowdown has to show in this many. */
enum { MOST_RACES = 3 };

typedef struct {
    const Command *command;
    Stream streams[SIDES];
    Chooser *choosers[SIDES];
    ArtifactBuilder builder;
    Session session;
    double allowed, race_time;
    bool strict;
} Job;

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
    TRY(race_first_task(&job->session, entrants + first, SIDES - first, job->race_time));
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
    for (int race = 0; race == 0 || (race < MOST_RACES && pair_is_slower(pair, job->allowed));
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

static Error compare_all(Job *job, Arena *arena, const Strings *files)
{
    Choices choices[SIDES];
    for (int side = 0; side < SIDES; side++) {
        PUSH(arena, job->streams[side].files, files->items[side]);
        TRY(chooser_read(job->choosers[side], job->command, &job->streams[side], &choices[side]));
    }
    Pairs pairs = pair_choices(arena, choices);
    int counts[PAIR_FAILED + 1] = {0};
    for (int i = 0; i < pairs.count; i++) {
        compare_pair(job, arena, &pairs.items[i]);
        counts[pair_outcome(&pairs.items[i], job->allowed)]++;
    }
    if (pairs.count > 0)
        fputs(pairs_table(arena, &pairs, job->allowed), stdout);
    fflush(stdout);
    if (counts[PAIR_FAILED] > 0)
        return failure("%d of %d tasks failed, or are more than %g%% slower", counts[PAIR_FAILED],
                       pairs.count, 100 * job->allowed);
    if (counts[PAIR_PASSED] == 0)
        return failure("nothing was compared: no task that runs here has a kernel in both");
    int64_t damaged = job->streams[OLDER].damaged + job->streams[NEWER].damaged;
    if (job->strict && damaged + counts[PAIR_NOT_COMPARED] > 0)
        return failure("--strict: damaged lines: %lld, tasks not compared: %d", (long long)damaged,
                       counts[PAIR_NOT_COMPARED]);
    return success();
}

/* Without its sign, 0.03 could mean either. */
static bool read_percentage(const char *text, double *fraction)
{
    char *end = NULL;
    *fraction = strtod(text, &end) / 100;
    bool plain = !*end && (*fraction == 0 || *fraction >= 0.01);
    return end != text && (same_text(end, "%") || plain) && isfinite(*fraction) && *fraction >= 0;
}

int main(int argc, char **argv)
{
    Job job = {.choosers = {chooser_new(), chooser_new()}, .builder.timeout = 600, .race_time = 2};
    const char *slowdown = "3%";
    const Option options[] = {
        {"max-slowdown", .text = &slowdown, .value = "P%",
         .help = "let a kernel take this much longer than the old one (default 3%)"},
        {"race-time", .number = &job.race_time, .value = "S",
         .help = "spend about S seconds on each race (default 2)"},
        {"strict", .flag = &job.strict,
         .help = "also exit 1 on a damaged line, or a task that was not compared"},
        {0},
    };
    const Command command = {
        .name = "compare",
        .operands = "OLD NEW",
        .summary = "Rebuild, check and race the best kernels of two databases. Prints a table, "
                   "and exits 1 on a wrong result or a slowdown.",
        .example = "kiln compare released.jsonl retuned.jsonl --max-slowdown 5%",
        .options = options,
    };
    job.command = &command;
    Arena arena = {0};
    Strings files = {0};
    int status = 0;
    if (parse_options(&arena, &command, argc, argv, &files, &status)) {
        if (files.count != SIDES)
            status = usage_error(&command, "it takes two databases, OLD and NEW");
        else if (!read_percentage(slowdown, &job.allowed))
            status = usage_error(
                &command, "--max-slowdown takes a percentage such as 3%%, not `%s`", slowdown);
        else
            status = exit_status(&command, compare_all(&job, &arena, &files));
    }
    worker_stop(&job.builder.worker);
    session_free(&job.session);
    for (int side = 0; side < SIDES; side++)
        chooser_free(job.choosers[side]);
    arena_free(&arena);
    return status;
}
