/* kiln rank: each task's best records first, by time or by a cost model, or the candidates that a
 * database has not seen. */
#include "base/text.h"
#include "cost/scoring.h"
#include "database/compaction.h"
#include "database/ranking.h"
#include "database/seen.h"
#include "record/output.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

typedef struct {
    const Command *command;
    Stream stream;
    int64_t top;
    Selection selection;
    Strings databases;
    bool all, compact;
    const char *model;
    int64_t seed;
    bool stages;
    Scoring *scoring; /* if there is a model */
    Ranking *ranking;
    Seen seen;
    json_t *written; /* how many candidates have been passed on, by task id */
    int64_t selected, untimed;
} Job;

static Error remember(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    Job *job = context;
    if (selection_has(&job->selection, record))
        seen_add(&job->seen, record);
    return success();
}

static Error read_databases(Job *job)
{
    for (int index = 0; index < job->databases.count; index++) {
        const char **path = &job->databases.items[index];
        if (access(*path, F_OK) != 0 && errno == ENOENT)
            continue;
        Stream database = {.files = {path, 1, 1},
                           .only = selection_fields(&job->selection),
                           .may_be_unreadable = true};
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
    return record_write_text(job->stream.text, job->stream.length);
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
    if (!selection_has(&job->selection, record))
        return success();
    job->selected++;
    if (seen_has(&job->seen, record))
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

static Error write_ranked(Ranking *ranking, int task, int place)
{
    Arena arena = {0};
    const char *text = NULL;
    size_t length = 0;
    Error error = ranking_text(&arena, ranking, task, place, &text, &length);
    if (!error.failed)
        error = record_write_text(text, length);
    arena_free(&arena);
    return error;
}

static Error write_ranking(Job *job)
{
    for (int task = 0; task < ranking_tasks(job->ranking); task++) {
        int64_t room = room_for(job, ranking_task_id(job->ranking, task));
        for (int place = 0; place < ranking_count(job->ranking, task) && place < room; place++)
            TRY(write_ranked(job->ranking, task, place));
    }
    if (job->untimed > 0 && ranking_tasks(job->ranking) == 0)
        fputs("kiln rank: no record has a time yet ('kiln run' gives them one)\n", stderr);
    return success();
}

static Error compact(const Job *job, const char *path)
{
    Compacted counts;
    TRY(compact_database(job->command, path, &job->selection, job->top == INT64_MAX ? 1 : job->top,
                         job->stream.strict, &counts));
    fprintf(stderr,
            "kiln rank: %s: kept %" PRId64 " best, %" PRId64 " untimed or unselected, %" PRId64
            " unreadable; removed %" PRId64 " slower or superseded, %" PRId64 " failed\n",
            path, counts.best, counts.others, counts.damaged, counts.slower, counts.failed);
    if (counts.unwatched)
        fprintf(stderr,
                "kiln rank: %s: cannot see here whether a >> is still writing to it; if "
                "one is, start it again\n",
                path);
    return success();
}

static Error compact_all(const Job *job)
{
    signal(SIGXFSZ, SIG_IGN); /* a limit on the size of files is then an error like a full disk */
    for (int index = 0; index < job->stream.files.count; index++)
        TRY(compact(job, job->stream.files.items[index]));
    return success();
}

static Error rank(Job *job, Arena *arena)
{
    TRY(selection_prepare(arena, &job->selection));
    if (job->compact)
        return compact_all(job);
    job->stream.only = selection_fields(&job->selection);
    if (job->model) {
        TRY(scoring_new((ScoringSettings){job->model, (uint64_t)job->seed, job->stages},
                        &job->scoring));
        job->stream.only = scoring_fields;
    }
    TRY(read_databases(job));
    TRY(read_records(job->command, &job->stream, take, job));
    /* --all and --kind serve scripts, for which an empty answer is an ordinary one. */
    if (job->selected == 0 && job->stream.records > 0 && !job->all && !job->selection.kind)
        fputs("kiln rank: no record is of that task, workload and target\n", stderr);
    return job->model ? scoring_write(job->scoring, job->command, job->top) : write_ranking(job);
}

static Error check_usage(const Job *job)
{
    const Strings *files = &job->stream.files;
    if (job->selection.kind && !is_result_kind(job->selection.kind))
        return failure("--kind is measured, imported, emulated or fake");
    if (job->model && job->all)
        return failure("--all keeps the order, so it cannot go with --model");
    if (job->stages && !job->model)
        return failure("--stages needs --model");
    if (!job->compact)
        return success();
    if (job->model || job->all || job->databases.count > 0)
        return failure("--compact goes by time, so it cannot go with --model, --all or --unseen");
    if (job->top == 0)
        return failure("--compact with --top 0 would remove every time");
    bool has_stdin = files->count == 0;
    for (int index = 0; index < files->count; index++)
        has_stdin |= same_text(files->items[index], "-");
    return has_stdin ? failure("--compact rewrites files, so name them") : success();
}

int main(int argc, char **argv)
{
    Job job = {.top = INT64_MAX};
    const Option options[] = {
        {"top", .integer = &job.top, .value = "K", .help = "write at most K records of each task"},
        {"unseen", .texts = &job.databases, .value = "DB",
         .help = "pass on candidates, once each, whose schedule and artifact are not in DB"},
        {"model", .text = &job.model, .value = "MODEL",
         .help = "set `score` and order by it: analytic, random, or a file from `kiln train`"},
        {"stages", .flag = &job.stages, .help = "add each stage's share of the score"},
        {"seed", .integer = &job.seed, .value = "S", .help = "for the random model, and for ties"},
        {"task", .texts = &job.selection.tasks, .value = "ID",
         .help = "only tasks with this name, or whose id starts so"},
        {"workload", .texts = &job.selection.workloads, .value = "W",
         .help = "only this workload: a .kiln file, a name, or the start of its id or family"},
        {"target", .texts = &job.selection.targets, .value = "T",
         .help = "only this target: host, a CPU's name or an architecture"},
        {"threads", .integer = &job.selection.threads, .value = "N",
         .help = "only tasks for N threads"},
        {"kind", .text = &job.selection.kind, .value = "KIND",
         .help = "ignore results of other kinds, in DB too (measured, fake, ...)"},
        {"all", .flag = &job.all,
         .help = "only select: keep the order, and failed and superseded records"},
        {"compact", .flag = &job.compact,
         .help = "cut each FILE down to its tasks' best K (default 1), in place"},
        STRICT_OPTION(job.stream),
        {0},
    };
    const Command command = {
        "rank", "[FILE...]",
        "Writes each task's records best first, one for each schedule and artifact, and none that\n"
        "failed. --unseen, --task, --workload and --target may be repeated.",
        "kiln rank --top 5 db.jsonl | kiln mutate -n 100 | kiln postproc | kiln rank --unseen "
        "db.jsonl",
        options};
    Arena arena = {0};
    int status = 0;
    bool go_on = parse_options(&arena, &command, argc, argv, &job.stream.files, &status);
    Error misuse = go_on ? check_usage(&job) : success();
    if (misuse.failed) {
        status = usage_error(&command, "%s", misuse.message);
    } else if (go_on) {
        job.command = &command;
        job.ranking = ranking_new(0);
        job.written = json_object();
        status = stream_status(&command, &job.stream, rank(&job, &arena));
        json_decref(job.written);
        scoring_free(job.scoring);
        ranking_free(job.ranking);
        seen_free(&job.seen);
    }
    arena_free(&arena);
    return status;
}
