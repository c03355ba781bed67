/* kiln lookup: the record to use for each task, from several databases and programs. */
#include "base/text.h"
#include "database/merged.h"
#include "database/ranking.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct {
    const Command *command;
    Stream stream;
    MergedSources sources;
    bool misses;
    Merged *merged;
    json_t *asked; /* a set */
    int64_t tasks, missed, broken;
} Job;

/* A database given as the question names each task many times. */
static bool is_repeat(Job *job, Arena *arena, const json_t *record)
{
    const char *key = task_key(arena, record);
    const char *name = record_text(record, "task", "name");
    if (!key || !json_object_get(record, "schedule"))
        return false;
    if (name && !job->sources.listing)
        key = arena_format(arena, "%s %s", key, name);
    if (json_object_get(job->asked, key))
        return true;
    json_object_set_new(job->asked, key, json_true());
    return false;
}

static const char *title_of(Arena *arena, const json_t *record)
{
    const char *name = record_text(record, "task", "name");
    const char *id = record_text(record, "task", "id");
    return arena_format(arena, "%s (task %.8s, %s)", name ? name : "kernel", id ? id : "?",
                        describe_target(arena, record));
}

static Error report_miss(Job *job, Arena *arena, json_t *record)
{
    if (job->misses) {
        record_begin(record, PIPE_SAMPLE);
        return record_write(record);
    }
    job->missed++;
    fprintf(stderr, "kiln lookup: miss: no record for %s%s\n", title_of(arena, record),
            merged_explain_miss(job->merged, arena, record));
    return success();
}

static Error answer_one(Arena *arena, json_t *record, void *context)
{
    Job *job = context;
    if (!json_is_object(json_object_get(record, "task")))
        return skip_record(job->command, &job->stream, "the record has no task");
    json_object_del(record, "error"); /* of a candidate, and only its task is asked about */
    if (is_repeat(job, arena, record))
        return success();
    job->tasks++;
    json_t *answer = NULL;
    Error error = merged_answer(job->merged, arena, record, &answer);
    if (error.failed) {
        job->broken++;
        fprintf(stderr, "kiln lookup: %s: %s\n", title_of(arena, record), error.message);
        return success();
    }
    if (!answer)
        return report_miss(job, arena, record);
    error = job->misses ? success() : record_write(answer);
    json_decref(answer);
    return error;
}

static Error look_up(Job *job)
{
    int64_t damaged = 0;
    TRY(merged_open(job->command, &job->sources, &damaged, &job->merged));
    TRY(job->sources.listing ? merged_list(job->merged, answer_one, job)
                             : read_records(job->command, &job->stream, answer_one, job));
    job->stream.damaged += damaged;
    if (job->missed + job->broken == 0)
        return success();
    return failure("no answer for %" PRId64 " of %" PRId64 " tasks%s", job->missed + job->broken,
                   job->tasks, job->broken ? "" : " (tune them, or add --fallback analytic)");
}

static int count_stdin(const Strings *paths)
{
    int count = 0;
    for (int i = 0; i < paths->count; i++)
        count += same_text(paths->items[i], "-");
    return count;
}

static Error check_usage(const Job *job)
{
    const MergedSources *sources = &job->sources;
    const Strings *files = &job->stream.files;
    if (sources->preferred.count + sources->databases.count + sources->fallbacks.count == 0)
        return failure("name a source, with --prefer, --db or --fallback");
    if (sources->kind && !is_result_kind(sources->kind))
        return failure("--kind is measured, imported, emulated or fake");
    if (sources->listing && (job->misses || files->count > 0))
        return failure("--list takes its tasks from the sources: give no FILE, and no --misses");
    if (count_stdin(&sources->preferred) + count_stdin(&sources->databases) +
            count_stdin(&sources->fallbacks) + count_stdin(files) +
            (files->count == 0 && !sources->listing) >
        1)
        return failure("stdin can be read only once: as one source, or as the tasks");
    return merged_check(sources);
}

int main(int argc, char **argv)
{
    Job job = {0};
    const Option options[] = {
        {"prefer", .texts = &job.sources.preferred, .value = "SOURCE",
         .help = "take the first of these that has the task, however slow"},
        {"db", .texts = &job.sources.databases, .value = "DB",
         .help = "else the fastest record in all of these"},
        {"fallback", .texts = &job.sources.fallbacks, .value = "SOURCE",
         .help = "else the first of these that has the task"},
        {"kind", .text = &job.sources.kind, .value = "KIND",
         .help = "take from files only results of this kind (measured, fake, ...)"},
        {"misses", .flag = &job.misses, .help = "write the tasks that have no answer, instead"},
        {"list", .flag = &job.sources.listing,
         .help = "answer for every task that the sources have"},
        STRICT_OPTION(job.stream),
        {0},
    };
    const Command command = {
        "lookup", "[FILE...]",
        "Writes the record to use for each task. Its `lookup` field says where it came from, and\n"
        "a miss is exit 1. A SOURCE is a file of records; or a program that reads a task and\n"
        "prints a schedule or nothing; or `analytic`, the cost model's choice without tuning.\n"
        "--prefer, --db and --fallback may be repeated.",
        "kiln task matmul.kiln | kiln lookup --db db.jsonl --fallback analytic | kiln export -o "
        "out",
        options};
    job.command = &command;
    Arena arena = {0};
    int status = 0;
    if (parse_options(&arena, &command, argc, argv, &job.stream.files, &status)) {
        Error misuse = check_usage(&job);
        job.asked = json_object();
        status = misuse.failed ? usage_error(&command, "%s", misuse.message)
                               : stream_status(&command, &job.stream, look_up(&job));
        json_decref(job.asked);
    }
    if (job.merged)
        merged_free(job.merged);
    arena_free(&arena);
    return status;
}
