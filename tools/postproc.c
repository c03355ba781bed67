/* kiln postproc: finishes candidates, drops those not worth building, and counts why. */
#include "search/postproc.h"

#include "base/text.h"
#include "record/candidate.h"
#include "record/stream.h"
#include "schedule/step.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct {
    int64_t count;
    Error first;
} Tally;

typedef struct {
    const Command *command;
    Stream stream;
    Strings only;
    const char *layout;
    bool keep, list;
    int64_t candidates, accepted;
    Tally invalid, rejected[POSTPROCESSOR_COUNT], broken[POSTPROCESSOR_COUNT];
} Job;

static bool is_named(const Strings *names, const char *name)
{
    for (int i = 0; i < names->count; i++) {
        if (same_text(names->items[i], name))
            return true;
    }
    return false;
}

static bool is_chosen(const Job *job, int number)
{
    return job->only.count == 0 || is_named(&job->only, postprocessors[number].name);
}

static Error refuse(const Job *job, json_t *record, Tally *tally, FaultKind kind, const char *name,
                    Error cause)
{
    if (tally->count++ == 0)
        tally->first = cause;
    record_fail(record, PIPE_POSTPROC, kind,
                name ? failure("%s: %s", name, cause.message).message : cause.message);
    return job->keep ? record_write(record) : success();
}

static Error finish_one(Arena *arena, json_t *record, void *context)
{
    Job *job = context;
    if (!record_begin(record, PIPE_POSTPROC))
        return record_write(record);
    Candidate candidate;
    Error error = candidate_read(arena, record, &candidate);
    if (error.failed)
        return skip_record(job->command, &job->stream, error.message);
    job->candidates++;
    Finishing finishing = {.layout = job->layout};
    error = schedule_replay(arena, candidate.task, &candidate.steps, &finishing.schedule);
    if (error.failed)
        return refuse(job, record, &job->invalid, FAULT_INVALID_SCHEDULE, NULL, error);
    for (int i = 0; i < POSTPROCESSOR_COUNT; i++) {
        error = is_chosen(job, i) ? postprocessor_apply(&postprocessors[i], &finishing) : success();
        if (error.failed)
            return refuse(job, record, &job->broken[i], FAULT_UNKNOWN, postprocessors[i].name,
                          error);
        if (finishing.rejection.failed)
            return refuse(job, record, &job->rejected[i], FAULT_REJECTED, postprocessors[i].name,
                          finishing.rejection);
    }
    job->accepted++;
    candidate_extend(record, &finishing.schedule->steps, candidate.steps.count);
    return record_write(record);
}

static void print_example(const Tally *tally)
{
    if (tally->count > 0)
        fprintf(stderr, "; such as: %s", tally->first.message);
}

static void summarise(const Job *job)
{
    fprintf(stderr,
            "postproc: %" PRId64 " of %" PRId64 " candidates accepted, %" PRId64
            " invalid-schedule",
            job->accepted, job->candidates, job->invalid.count);
    print_example(&job->invalid);
    for (int i = 0; i < POSTPROCESSOR_COUNT; i++) {
        if (!is_chosen(job, i))
            continue;
        fprintf(stderr, "\npostproc: %s: %" PRId64 " rejected, %" PRId64 " internal errors",
                postprocessors[i].name, job->rejected[i].count, job->broken[i].count);
        print_example(&job->rejected[i]);
        print_example(&job->broken[i]);
    }
    fputs("\n", stderr);
    if (job->candidates > 0 && job->accepted == 0)
        fputs("postproc: every candidate was rejected\n", stderr);
}

static Error postprocess(Job *job)
{
    TRY(read_records(job->command, &job->stream, finish_one, job));
    summarise(job);
    return success();
}

static const char *unknown_name(const Job *job)
{
    for (int i = 0; i < job->only.count; i++) {
        bool known = false;
        for (int j = 0; j < POSTPROCESSOR_COUNT; j++)
            known = known || same_text(job->only.items[i], postprocessors[j].name);
        if (!known)
            return job->only.items[i];
    }
    return NULL;
}

int main(int argc, char **argv)
{
    Job job = {.layout = "create"};
    const Option options[] = {
        {"only", .texts = &job.only, .value = "NAME",
         .help = "run just this postprocessor; may be repeated"},
        {"keep-rejected", .flag = &job.keep,
         .help = "pass rejected candidates on, with the reason in `error`"},
        {"layout", .text = &job.layout, .value = "MODE",
         .help = "when rewrite-layout lays constants out: none, run or create (default)"},
        {"list", .flag = &job.list, .help = "list the postprocessors, in their order"},
        STRICT_OPTION(job.stream),
        {0},
    };
    const Command command = {
        "postproc", "[FILE...]",
        "Finishes candidates and writes the valid ones, with one summary on stderr.",
        "kiln task matmul.kiln | kiln sample | kiln postproc --keep-rejected | jq .error", options};
    job.command = &command;
    Arena arena = {0};
    int status = 0;
    bool go_on = parse_options(&arena, &command, argc, argv, &job.stream.files, &status);
    if (go_on && job.list) {
        for (int i = 0; i < POSTPROCESSOR_COUNT; i++)
            printf("%-34s %s\n", postprocessors[i].name, postprocessors[i].summary);
    } else if (go_on && unknown_name(&job)) {
        status = usage_error(&command, "unknown postprocessor %s; --list names them",
                             unknown_name(&job));
    } else if (go_on && !is_layout_mode(job.layout)) {
        status = usage_error(&command, "--layout is none, run or create");
    } else if (go_on) {
        status = stream_status(&command, &job.stream, postprocess(&job));
    }
    arena_free(&arena);
    return status;
}
