/* Writes each task's best kernel as a C header and two libraries. */
#include "codegen/export/deliver.h"
#include "measure/check.h"
#include "record/stream.h"

#include <stdio.h>

typedef struct {
    const Command *command;
    Stream stream;
    const char *folder;
    Chooser *chooser;
    Worker worker;
} Job;

static void note(const Choice *choice, const char *message, const char *detail)
{
    fprintf(stderr, "kiln export: %s: %s%s\n", choice->name, message, detail);
}

static Error collect(Arena *arena, json_t *record, void *context)
{
    Job *job = context;
    Error damage = success();
    TRY(chooser_add(job->chooser, arena, record, &damage));
    return damage.failed ? skip_record(job->command, &job->stream, damage.message) : success();
}

static Error inspect(const Choice *choice, const char *library)
{
    Error foreign = target_runs_here(&choice->task->target);
    if (foreign.failed) {
        note(choice, "warning: not checked, since it cannot run here: ", foreign.message);
        return success();
    }
    Verdict verdict;
    TRY(check_library(choice->task, library, choice->name, &verdict));
    return verdict.passed ? success() : failure("it failed its check: %s", verdict.fault.message);
}

static Error export_one(Arena *arena, Job *job, const Choice *choice)
{
    if (!choice->record)
        return failure(choice->all_failed ? "every candidate failed" : "it has no candidates");
    if (choice->for_this_host)
        note(choice, "several tasks have this name; taking the one that suits this machine, ",
             choice->task->id.hex);
    if (!choice->timed)
        note(choice, "no candidate was measured; taking the first", "");
    return deliver_kernel(arena, &job->worker, choice, job->folder, inspect);
}

static Error export_all(Arena *arena, Job *job)
{
    TRY(read_records(job->command, &job->stream, collect, job));
    Choices choices = {0};
    TRY(chooser_decide(job->chooser, &choices));
    int exported = 0;
    int failed = 0;
    for (int i = 0; i < choices.count; i++) {
        const Choice *choice = &choices.items[i];
        Error error = export_one(arena, job, choice);
        if (error.failed)
            note(choice, "not exported: ", error.message);
        else
            note(choice, "wrote its header and libraries in ", job->folder);
        exported += !error.failed;
        failed += error.failed && (choice->record || choice->all_failed);
    }
    if (exported == 0)
        return failure("nothing was exported%s",
                       choices.count == 0 ? ": there are no records" : "");
    return failed > 0 ? failure("exported only %d of %d kernels", exported, exported + failed)
                      : success();
}

int main(int argc, char **argv)
{
    Job job = {.chooser = chooser_new()};
    const Option options[] = {
        {"o", .text = &job.folder, .value = "DIR", .help = "the folder to write in (required)"},
        STRICT_OPTION(job.stream),
        {0},
    };
    const Command command = {
        .name = "export",
        .operands = "-o DIR [FILE...]",
        .summary = "Write NAME.h, libNAME.a and libNAME.so for each task's best record.",
        .example = "kiln export db.jsonl -o out/",
        .options = options,
    };
    job.command = &command;
    Arena arena = {0};
    int status = 0;
    if (parse_options(&arena, &command, argc, argv, &job.stream.files, &status))
        status = job.folder && *job.folder
                     ? stream_status(&command, &job.stream, export_all(&arena, &job))
                     : usage_error(&command, "-o DIR is required");
    worker_stop(&job.worker);
    chooser_free(job.chooser);
    arena_free(&arena);
    return status;
}
