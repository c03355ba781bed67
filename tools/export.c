/* Writes each task's best kernel as libraries, with what C and Python need to call them. */
#include "base/lock.h"
#include "base/processes.h"
#include "base/text.h"
#include "export/deliver.h"
#include "export/names.h"
#include "measure/check.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    const Command *command;
    Stream stream;
    Choices choices;
    Exporter exporter;
    int64_t jobs;
} Job;

static PRINTF_LIKE(2, 3) void note(const char *name, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message = NULL;
    if (vasprintf(&message, format, arguments) >= 0) /* in one write, since jobs share stderr */
        fprintf(stderr, "kiln export: %s: %s\n", name, message);
    free(message);
    va_end(arguments);
}

static Error inspect(const Choice *member, const char *library, const char *prefix, double seconds,
                     bool *judged)
{
    const Target *target = &member->task->target;
    Error foreign = can_check_library(target);
    *judged = !foreign.failed;
    if (foreign.failed) {
        note(member->name, "warning: not checked, since it cannot run here: %s", foreign.message);
        return success();
    }
    Verdict verdict;
    Error weakness;
    TRY(check_library(member->task, member->record, library, prefix, seconds, &verdict, &weakness));
    if (weakness.failed)
        note(member->name, "warning: %s", weakness.message);
    if (verdict.passed && verdict.hurried)
        note(member->name, "its check was shortened to fit the time; `kiln export` with no "
                           "--check-time makes the full one");
    if (verdict.passed)
        return success();
    return failure("it failed its check for %s: %s", target->cpu, verdict.fault.message);
}

static void explain_fleet(Arena *arena, const Fleet *fleet)
{
    for (int i = 0; i < fleet->left_out.count; i++) {
        const Choice *choice = &fleet->left_out.items[i];
        const Task *task = choice->task;
        note(fleet->name, "leaving out task %.8s (%s, threads %d): %s", task->id.hex,
             task->target.cpu, task->target.threads,
             choice->record ? "another of this name suits this machine as well or better"
                            : "every candidate failed");
    }
    for (int i = 0; i < fleet->members.count; i++) {
        const Choice *member = &fleet->members.items[i];
        const Task *task = member->task;
        if (fleet->members.count + fleet->left_out.count > 1)
            note(fleet->name, "including task %.8s (%s, threads %d)", task->id.hex,
                 task->target.cpu, task->target.threads);
        if (!member->timed)
            note(fleet->name, "no candidate was measured; taking the first");
    }
    const char *clash = clash_in_c(arena, fleet->name);
    if (clash)
        note(fleet->name, "warning: the system has %s too; `kiln task --name` gives another name",
             clash);
    const char *module = python_module_name(arena, fleet->name);
    if (!same_text(module, fleet->name))
        note(fleet->name, "Python has taken this name, so the module is %s", module);
}

static Error export_one(Arena *arena, Job *job, const Fleet *fleet)
{
    if (fleet->members.count == 0)
        return failure(fleet->left_out.count > 0 ? "every candidate failed"
                                                 : "it has no candidates");
    explain_fleet(arena, fleet);
    return deliver_fleet(arena, &job->exporter, fleet);
}

typedef struct {
    Job *job;
    const Fleets *fleets;
} Shipment;

/* Returns whether it was exported. */
static bool export_fleet(int index, void *context)
{
    const Shipment *shipment = context;
    const Fleet *fleet = &shipment->fleets->items[index];
    SCOPED_ARENA(arena);
    Error error = export_one(&arena, shipment->job, fleet);
    if (error.failed)
        note(fleet->name, "not exported: %s", error.message);
    else
        note(fleet->name, "wrote its header and libraries in %s", shipment->job->exporter.folder);
    return !error.failed;
}

static Error export_all(Arena *arena, Job *job)
{
    Fleets fleets = {0};
    TRY(choices_read(arena, job->command, &job->stream, &job->choices));
    TRY(form_fleets(arena, &job->choices, &fleets));
    bool *done = NEW_ARRAY(arena, bool, fleets.count + 1);
    TRY(share_among_processes(job->jobs, fleets.count, export_fleet, &(Shipment){job, &fleets},
                              done));
    int exported = 0;
    int failed = 0;
    for (int i = 0; i < fleets.count; i++) {
        exported += done[i];
        failed += !done[i] && fleets.items[i].members.count + fleets.items[i].left_out.count > 0;
    }
    if (exported == 0)
        return failure("nothing was exported%s",
                       job->choices.count == 0 ? ": there are no records" : "");
    return failed > 0 ? failure("exported only %d of %d kernels", exported, exported + failed)
                      : success();
}

int main(int argc, char **argv)
{
    Job job = {.exporter.inspect = inspect};
    const Option options[] = {
        {"o", .text = &job.exporter.folder, .value = "DIR",
         .help = "the folder to write in (required)"},
        {"no-openmp", .flag = &job.exporter.without_openmp,
         .help = "link no libgomp: NAME_run uses one thread, and NAME_run_on the caller's"},
        {"jobs", .integer = &job.jobs, .value = "N", .help = "export N kernels at a time (1)"},
        {"check-time", .number = &job.exporter.check_time, .value = "S",
         .help = "check fewer elements, in fewer calls, if a kernel would take over S seconds"},
        STRICT_OPTION(job.stream),
        {0},
    };
    const Command command = {
        .name = "export",
        .operands = "-o DIR [FILE...]",
        .summary = "Write each task's best kernel as a C header and libraries. The files are "
                   "NAME.h, libNAME.a, libNAME.so, NAME.pc and NAME.py. Tasks of one name for "
                   "several CPUs share a library.",
        .example = "kiln export db.jsonl -o out/",
        .options = options,
    };
    job.command = &command;
    machine_lock_make_optional();
    Arena arena = {0};
    int status = 0;
    if (parse_options(&arena, &command, argc, argv, &job.stream.files, &status))
        status = job.exporter.folder && *job.exporter.folder
                     ? stream_status(&command, &job.stream, export_all(&arena, &job))
                     : usage_error(&command, "-o DIR is required");
    worker_stop(&job.exporter.worker);
    choices_free(&job.choices);
    arena_free(&arena);
    return status;
}
