/* kiln rank: each task's best records first, by time or by a cost model, or the candidates that a
 * database has not seen. */
#include "base/text.h"
#include "model/scoring.h"
#include "record/ranking.h"
#include "record/seen.h"
#include "record/skim.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

typedef struct {
    const Command *command;
    Stream stream;
    int64_t top;
    Strings tasks, databases;
    const char *kind;
    bool all;
    const char *model;
    int64_t seed;
    bool stages;
    Scoring *scoring; /* if there is a model */
    Ranking *ranking;
    Seen seen;
    json_t *written; /* how many candidates have been passed on, by task id */
    int64_t untimed;
} Job;

static bool is_selected(const Job *job, const json_t *record)
{
    const char *kind = record_text(record, "result", "kind");
    if (job->kind && record_has_result(record) && !(kind && same_text(kind, job->kind)))
        return false;
    const char *id = record_text(record, "task", "id");
    for (int index = 0; id && index < job->tasks.count; index++)
        if (strncmp(id, job->tasks.items[index], strlen(job->tasks.items[index])) == 0)
            return true;
    return job->tasks.count == 0;
}

static Error remember(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    Job *job = context;
    if (is_selected(job, record))
        seen_add(&job->seen, record);
    return success();
}

static Error read_databases(Job *job)
{
    for (int index = 0; index < job->databases.count; index++) {
        const char **path = &job->databases.items[index];
        if (access(*path, F_OK) != 0 && errno == ENOENT)
            continue;
        Stream database = {
            .files = {path, 1, 1}, .only = ranking_fields, .may_be_unreadable = true};
        TRY(read_records(job->command, &database, remember, job));
        job->stream.damaged += job->stream.strict ? database.damaged : 0;
    }
    return success();
}

static int64_t room_for(const Job *job, const char *task)
{
    return job->top - json_integer_value(json_object_get(job->written, task));
}

/* What is not to be sorted need not wait for the end of the input. */
static Error pass_on(Job *job, const json_t *skimmed)
{
    const char *task = record_text(skimmed, "task", "id");
    int64_t room = room_for(job, task);
    if (room == 0)
        return success();
    if (job->databases.count > 0)
        seen_add(&job->seen, skimmed);
    json_object_set_new(job->written, task, json_integer(job->top - room + 1));
    json_error_t problem;
    json_t *record = record_parse(job->stream.text, job->stream.length, &problem);
    Error error = record_write(record);
    json_decref(record);
    return error;
}

static Error take(Arena *arena, json_t *record, void *context)
{
    Job *job = context;
    Error error = ranking_check(record);
    if (error.failed)
        return skip_record(job->command, &job->stream, error.message);
    Strings steps = {0};
    if (job->scoring && !record_steps(arena, record, &steps).failed)
        record_set_steps(record, &steps); /* for --unseen, as the id may be stale */
    if (!is_selected(job, record) || seen_has(&job->seen, record))
        return success();
    if (job->scoring)
        return scoring_add(job->scoring, arena, job->command, &job->stream, record);
    if (job->all)
        return pass_on(job, record);
    if (record_has_result(record) || record_failed(record))
        return ranking_add_visited(job->ranking, record, &job->stream);
    if (job->databases.count > 0)
        return pass_on(job, record);
    job->untimed++;
    return success();
}

static Error write_ranking(Job *job)
{
    for (int task = 0; task < ranking_tasks(job->ranking); task++) {
        int64_t room = room_for(job, ranking_task_id(job->ranking, task));
        for (int place = 0; place < ranking_count(job->ranking, task) && place < room; place++) {
            json_t *record = NULL;
            TRY(ranking_record(job->ranking, task, place, &record));
            Error error = record_write(record);
            json_decref(record);
            TRY(error);
        }
    }
    if (job->untimed > 0 && ranking_tasks(job->ranking) == 0)
        fputs("kiln rank: no record has a time yet ('kiln run' gives them one)\n", stderr);
    return success();
}

static Error rank(Job *job)
{
    if (job->model) {
        TRY(scoring_new((ScoringSettings){job->model, (uint64_t)job->seed, job->stages},
                        &job->scoring));
        job->stream.only = scoring_fields;
    }
    TRY(read_databases(job));
    TRY(read_records(job->command, &job->stream, take, job));
    return job->model ? scoring_write(job->scoring, job->command, job->top) : write_ranking(job);
}

int main(int argc, char **argv)
{
    Job job = {.top = INT64_MAX, .stream = {.only = ranking_fields}};
    const Option options[] = {
        {"top", .integer = &job.top, .value = "K", .help = "write at most K records of each task"},
        {"unseen", .texts = &job.databases, .value = "DB",
         .help = "pass on candidates, once each, whose schedule and artifact are not in DB"},
        {"model", .text = &job.model, .value = "MODEL",
         .help = "set `score` and order by it: analytic, random, or a file from `kiln train`"},
        {"stages", .flag = &job.stages, .help = "add each stage's share of the score"},
        {"seed", .integer = &job.seed, .value = "S", .help = "for the random model, and for ties"},
        {"task", .texts = &job.tasks, .value = "ID", .help = "only tasks whose id starts so"},
        {"kind", .text = &job.kind, .value = "KIND",
         .help = "ignore results of other kinds, in DB too (measured, fake, ...)"},
        {"all", .flag = &job.all,
         .help = "only select: keep the order, and failed and superseded records"},
        STRICT_OPTION(job.stream),
        {0},
    };
    const Command command = {
        "rank", "[FILE...]",
        "Writes each task's records best first, one for each schedule and artifact, and none that\n"
        "failed. --unseen and --task may be repeated.",
        "kiln rank --top 5 db.jsonl | kiln mutate -n 100 | kiln postproc | kiln rank --unseen "
        "db.jsonl",
        options};
    Arena arena = {0};
    int status = 0;
    bool go_on = parse_options(&arena, &command, argc, argv, &job.stream.files, &status);
    if (go_on && job.kind && !is_result_kind(job.kind)) {
        status = usage_error(&command, "--kind is measured, imported, emulated or fake");
    } else if (go_on && job.model && job.all) {
        status = usage_error(&command, "--all keeps the order, so it cannot go with --model");
    } else if (go_on && job.stages && !job.model) {
        status = usage_error(&command, "--stages needs --model");
    } else if (go_on) {
        job.command = &command;
        job.ranking = ranking_new(0);
        job.written = json_object();
        status = stream_status(&command, &job.stream, rank(&job));
        json_decref(job.written);
        scoring_free(job.scoring);
        ranking_free(job.ranking);
        seen_free(&job.seen);
    }
    arena_free(&arena);
    return status;
}
