/* kiln rank: each task's best records first, by time or by a cost model, or the candidates that a
 * database has not seen. */
#include "base/text.h"
#include "cost/scoring.h"
#include "database/compaction.h"
#include "database/listing.h"

typedef struct {
    Query query;
    int64_t top, seed;
    bool all, compact, stages;
    const char *model;
} Job;

static Error rank(Job *job, Arena *arena)
{
    Query *query = &job->query;
    TRY(selection_prepare(arena, &query->selection));
    if (job->compact)
        return compact_databases(query, job->top == INT64_MAX ? 1 : job->top);
    /* --all and --kind serve scripts, for which an empty answer is an ordinary one. */
    query->warns_of_none = !job->all && !query->selection.kind;
    if (!job->model)
        return list_records(query, job->top, job->all);
    return rank_by_model(query, (ScoringSettings){job->model, (uint64_t)job->seed, job->stages},
                         job->top);
}

static Error check_usage(const Job *job)
{
    const Strings *files = &job->query.stream.files;
    TRY(check_kind_option(job->query.selection.kind));
    if (job->model && job->all)
        return failure("--all keeps the order, so it cannot go with --model");
    if (job->stages && !job->model)
        return failure("--stages needs --model");
    if (!job->compact)
        return success();
    if (job->model || job->all || job->query.unseen.count > 0)
        return failure("--compact goes by time, so it cannot go with --model, --all or --unseen");
    if (job->top == 0)
        return failure("--compact with --top 0 would remove every time");
    bool has_stdin = files->count == 0 || is_among("-", files);
    return has_stdin ? failure("--compact rewrites files, so name them") : success();
}

int main(int argc, char **argv)
{
    Job job = {.top = INT64_MAX};
    const Option options[] = {
        {"top", .integer = &job.top, .value = "K", .help = "write at most K records of each task"},
        {"unseen", .texts = &job.query.unseen, .value = "DB",
         .help = "pass on candidates, once each, whose schedule and artifact are not in DB"},
        {"model", .text = &job.model, .value = "MODEL",
         .help =
             "set `score` and order by it: builtin, analytic, random, or a file from `kiln train`"},
        {"stages", .flag = &job.stages, .help = "add each stage's share of the score"},
        {"seed", .integer = &job.seed, .value = "S", .help = "for the random model, and for ties"},
        {"task", .texts = &job.query.selection.tasks, .value = "ID",
         .help = "only tasks with this name, or whose id starts so"},
        {"workload", .texts = &job.query.selection.workloads, .value = "W",
         .help = "only this workload: a .kiln file, a name, or the start of its id or family"},
        {"target", .texts = &job.query.selection.targets, .value = "T",
         .help = "only this target: host, a CPU's name or an architecture"},
        {"threads", .integer = &job.query.selection.threads, .value = "N",
         .help = "only tasks for N threads"},
        {"kind", .text = &job.query.selection.kind, .value = "KIND",
         .help = "ignore results of other kinds, in DB too (measured, fake, ...)"},
        {"all", .flag = &job.all,
         .help = "only select: keep the order, and failed and superseded records"},
        {"compact", .flag = &job.compact,
         .help = "cut each FILE down to its tasks' best K (default 1), in place"},
        STRICT_OPTION(job.query.stream),
        {0},
    };
    const Command command = {
        "rank", "[FILE...]",
        "Writes each task's records best first, one for each schedule and artifact, and none that\n"
        "failed. --unseen, --task, --workload and --target may be repeated.",
        "kiln rank --top 5 db.jsonl | kiln mutate -n 100 | kiln postproc | kiln rank --unseen "
        "db.jsonl",
        options};
    SCOPED_ARENA(arena);
    int status = 0;
    if (!parse_options(&arena, &command, argc, argv, &job.query.stream.files, &status))
        return status;
    Error misuse = check_usage(&job);
    if (misuse.failed)
        return usage_error(&command, "%s", misuse.message);
    job.query.command = &command;
    return stream_status(&command, &job.query.stream, rank(&job, &arena));
}
