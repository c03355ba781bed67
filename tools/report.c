/* kiln report: the tuning table of databases, as text, as JSON or in a page with plots. */
#include "database/query.h"
#include "page/markup.h"
#include "page/page.h"

#include <sys/stat.h>

typedef struct {
    Query query;
    const char *html;
    Stopping stopping;
    bool json, next;
    Progress progress;
    History history;
} Job;

static Error take(Arena *arena, json_t *record, void *context)
{
    Job *job = context;
    TRY(progress_add(&job->progress, record, &job->query.stream));
    if (job->html)
        history_add(arena, &job->history, &job->progress, record, &job->query.stream);
    return success();
}

/* `kiln report --html db.jsonl`, with the page's name forgotten, must not cost the database. */
static Error check_not_records(const char *path)
{
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rb") : NULL;
    if (!file)
        return success();
    char start[16];
    size_t length = fread(start, 1, sizeof start, file);
    fclose(file);
    const char *ending = strrchr(path, '.');
    if (memchr(start, '{', length) || (ending && same_text(ending, ".jsonl")))
        return failure("%s holds records: --html names the page to write", path);
    return success();
}

static Error report(Arena *arena, Job *job)
{
    if (job->html) {
        TRY(check_not_records(job->html));
        TRY(check_gnuplot(arena));
        job->query.stream.only = history_fields;
    }
    TRY(query_read(&job->query, take, job));
    TRY(progress_finish(&job->progress));
    if (job->html)
        return write_page(arena, job->html, &job->progress, &job->history, &job->stopping);
    if (!job->json) {
        fputs((job->next ? report_next : report_table)(arena, &job->progress, &job->stopping),
              stdout);
        return success();
    }
    json_auto_t *table = report_json(&job->progress, &job->stopping);
    return record_write(table);
}

int main(int argc, char **argv)
{
    SCOPED_ARENA(arena);
    Job job = {.query.stream.only = progress_fields,
               .stopping.max_errors = 150,
               .progress.arena = &arena,
               .history.arena = &arena};
    const Option options[] = {
        {"html", .text = &job.html, .value = "FILE",
         .help = "write a page with the table, plots and each winner's loops"},
        {"json", .flag = &job.json, .help = "write the table as one JSON object"},
        {"next", .flag = &job.next,
         .help = "write only task ids, in the order of what another round may gain"},
        {"task", .texts = &job.query.selection.task_ids, .value = "ID",
         .help = "only tasks whose id starts so"},
        {"family", .texts = &job.query.selection.family_ids, .value = "ID",
         .help = "only tasks whose workload's family starts so"},
        {"kind", .text = &job.query.selection.kind, .value = "KIND",
         .help = "ignore results of other kinds"},
        {"early-stopping", .integer = &job.stopping.early_stopping,
         .help = "a task is done after N trials without a gain"},
        {"max-errors", .integer = &job.stopping.max_errors,
         .help = "a task is done after N errors in a row (default 150)"},
        {"done", .texts = &job.stopping.done, .value = "ID", .help = "this task is done"},
        STRICT_OPTION(job.query.stream),
        {0},
    };
    const Command command = {"report", "[DB...]",
                             "Prints each task's best time, trials and failures, and the weighted "
                             "total.\n--task, --family and --done may be repeated.",
                             "kiln report db.jsonl\n  kiln report db.jsonl --html report.html",
                             options};
    job.query.command = &command;
    int status = 0;
    bool go_on = parse_options(&arena, &command, argc, argv, &job.query.stream.files, &status);
    Error misuse = check_kind_option(job.query.selection.kind);
    if (go_on && misuse.failed)
        status = usage_error(&command, "%s", misuse.message);
    else if (go_on && job.json + job.next + (job.html != NULL) > 1)
        status = usage_error(&command, "give only one of --html, --json and --next");
    else if (go_on)
        status = stream_status(&command, &job.query.stream, report(&arena, &job));
    history_free(&job.history);
    progress_free(&job.progress);
    return status;
}
