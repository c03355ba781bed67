/* kiln report: the tuning table of databases. */
#include "record/report.h"

#include "base/text.h"

#include <stdio.h>

typedef struct {
    const Command *command;
    Stream stream;
    Strings tasks, families;
    const char *kind;
    Stopping stopping;
    bool json, next;
    Progress progress;
} Job;

static bool is_selected(const Job *job, const json_t *record)
{
    const char *kind = record_text(record, "result", "kind");
    if (job->kind && record_has_result(record) && !(kind && same_text(kind, job->kind)))
        return false;
    const char *family = record_text(json_object_get(record, "task"), "workload", "family");
    return (job->tasks.count == 0 ||
            starts_with_any(record_text(record, "task", "id"), &job->tasks)) &&
           (job->families.count == 0 || starts_with_any(family, &job->families));
}

static Error take(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    Job *job = context;
    Error damage = ranking_check(record);
    if (damage.failed)
        return skip_record(job->command, &job->stream, damage.message);
    return is_selected(job, record) ? progress_add(&job->progress, record, &job->stream)
                                    : success();
}

static Error report(Arena *arena, Job *job)
{
    TRY(read_records(job->command, &job->stream, take, job));
    TRY(progress_finish(&job->progress));
    if (!job->json) {
        fputs((job->next ? report_next : report_table)(arena, &job->progress, &job->stopping),
              stdout);
        return success();
    }
    json_t *table = report_json(&job->progress, &job->stopping);
    Error error = record_write(table);
    json_decref(table);
    return error;
}

int main(int argc, char **argv)
{
    Arena arena = {0};
    Job job = {
        .stream.only = progress_fields, .stopping.max_errors = 150, .progress.arena = &arena};
    const Option options[] = {
        {"json", .flag = &job.json, .help = "write the table as one JSON object"},
        {"next", .flag = &job.next,
         .help = "write only task ids, in the order of what another round may gain"},
        {"task", .texts = &job.tasks, .value = "ID", .help = "only tasks whose id starts so"},
        {"family", .texts = &job.families, .value = "ID",
         .help = "only tasks whose workload's family starts so"},
        {"kind", .text = &job.kind, .value = "KIND", .help = "ignore results of other kinds"},
        {"early-stopping", .integer = &job.stopping.early_stopping,
         .help = "a task is done after N trials without a gain"},
        {"max-errors", .integer = &job.stopping.max_errors,
         .help = "a task is done after N errors in a row (default 150)"},
        {"done", .texts = &job.stopping.done, .value = "ID", .help = "this task is done"},
        STRICT_OPTION(job.stream),
        {0},
    };
    const Command command = {"report", "[DB...]",
                             "Prints each task's best time, trials and failures, and the weighted "
                             "total.\n--task, --family and --done may be repeated.",
                             "kiln report db.jsonl", options};
    job.command = &command;
    int status = 0;
    bool go_on = parse_options(&arena, &command, argc, argv, &job.stream.files, &status);
    if (go_on && job.kind && !is_result_kind(job.kind))
        status = usage_error(&command, "--kind is measured, imported, emulated or fake");
    else if (go_on && job.json && job.next)
        status = usage_error(&command, "give --json or --next, not both");
    else if (go_on)
        status = stream_status(&command, &job.stream, report(&arena, &job));
    progress_free(&job.progress);
    arena_free(&arena);
    return status;
}
