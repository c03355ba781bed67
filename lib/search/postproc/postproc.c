#include "search/postproc.h"

#include "base/clock.h"
#include "base/text.h"
#include "record/candidate.h"
#include "schedule/step.h"
#include "search/postproc/rules.h"

#include <inttypes.h>
#include <stdio.h>

typedef enum { FOR_ALL, FOR_CPUS, FOR_GPUS } Audience;
typedef enum { ONCE, FORWARDS, BACKWARDS } Walk; /* over the stages */

/* In the order that they run. */
static const struct {
    const char *name, *summary;
    Audience audience;
    Postprocessor *apply;
    Walk walk;
} postprocessors[] = {
    {"rewrite-parallel-vectorize-unroll", "turns the auto_ pragmas into marks on loops", FOR_CPUS,
     rewrite_parallel_vectorize_unroll, BACKWARDS},
    {"rewrite-tensorize", "sums a short innermost reduction by a dot-product instruction", FOR_CPUS,
     rewrite_tensorize, FORWARDS},
    {"rewrite-reduction-block",
     "clears a reduction beforehand, where each step would else test for the first", FOR_CPUS,
     rewrite_reduction_block, FORWARDS},
    {"rewrite-layout", "stores each constant of a reduction in the order that it is read", FOR_CPUS,
     rewrite_layout, FORWARDS},
    {"rewrite-unbound-block", "gives blocks and threads to a GPU kernel that has none", FOR_GPUS,
     rewrite_unbound_block, BACKWARDS},
    {"rewrite-cooperative-fetch", "divides a copy in shared memory among a block's threads",
     FOR_GPUS, rewrite_cooperative_fetch, BACKWARDS},
    {"disallow-dynamic-loop", "rejects a vectorised or unrolled loop with no constant bound",
     FOR_ALL, disallow_dynamic_loop, FORWARDS},
    {"verify-gpu-code", "rejects more threads, memory or vector width than the GPU has", FOR_GPUS,
     verify_gpu_code, ONCE},
    {"check-limits", "rejects too much scratch, or too much code", FOR_ALL, check_limits, ONCE},
};

bool is_layout_mode(const char *mode)
{
    return same_text(mode, "none") || same_text(mode, "run") || same_text(mode, "create");
}

void print_postprocessors(void)
{
    for (int i = 0; i < COUNT(postprocessors); i++)
        printf("%-34s %s\n", postprocessors[i].name, postprocessors[i].summary);
}

const char *unknown_postprocessor(const Strings *names)
{
    for (int i = 0; i < names->count; i++) {
        bool known = false;
        for (int j = 0; j < COUNT(postprocessors); j++)
            known = known || same_text(names->items[i], postprocessors[j].name);
        if (!known)
            return names->items[i];
    }
    return NULL;
}

typedef struct {
    int64_t count;
    Error first;
} Tally;

typedef struct {
    const Command *command;
    Postprocessing *options;
    int64_t candidates, accepted;
    Tally invalid, rejected[COUNT(postprocessors)], broken[COUNT(postprocessors)];
    bool expired;
} Job;

enum { FEWEST_ACCEPTED = 4 }; /* whatever the deadline, so that a search always has a choice */

static bool is_chosen(const Job *job, int number)
{
    return job->options->only.count == 0 ||
           is_among(postprocessors[number].name, &job->options->only);
}

static Error refuse(const Job *job, json_t *record, Tally *tally, FaultKind kind, const char *name,
                    Error cause)
{
    if (tally->count++ == 0)
        tally->first = cause;
    record_fail(record, PIPE_POSTPROC, kind,
                name ? failure("%s: %s", name, cause.message).message : cause.message);
    return job->options->keep ? record_write(record) : success();
}

/* A postprocessor may add stages, or replace the schedule, so both are looked up at each step. */
static Error walk_stages(Finishing *finishing, Postprocessor *apply, Walk walk)
{
    if (walk == ONCE)
        return apply(finishing, NULL);
    for (int i = walk == FORWARDS ? 0 : finishing->schedule->stages.count - 1;
         i >= 0 && i < finishing->schedule->stages.count; i += walk == FORWARDS ? 1 : -1) {
        if (finishing->schedule->stages.items[i]->nest)
            TRY(apply(finishing, finishing->schedule->stages.items[i]));
    }
    return success();
}

static Error finish_one(Arena *arena, json_t *record, void *context)
{
    Job *job = context;
    double deadline = job->options->deadline;
    job->expired = deadline > 0 && job->accepted >= FEWEST_ACCEPTED && unix_seconds() > deadline;
    if (job->expired)
        return failure("the deadline has passed");
    if (!record_begin(record, PIPE_POSTPROC))
        return record_write(record);
    Candidate candidate;
    Error error = candidate_read(arena, record, &candidate);
    if (error.failed)
        return skip_record(job->command, &job->options->stream, error.message);
    job->candidates++;
    Finishing finishing = {.layout = job->options->layout};
    error = schedule_replay(arena, candidate.task, &candidate.steps, &finishing.schedule);
    if (error.failed)
        return refuse(job, record, &job->invalid, FAULT_INVALID_SCHEDULE, NULL, error);
    Audience other = target_is_gpu(&candidate.task->target) ? FOR_CPUS : FOR_GPUS;
    for (int i = 0; i < COUNT(postprocessors); i++) {
        if (is_chosen(job, i) && postprocessors[i].audience != other)
            error = walk_stages(&finishing, postprocessors[i].apply, postprocessors[i].walk);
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
    for (int i = 0; i < COUNT(postprocessors); i++) {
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

Error postprocess_records(const Command *command, Postprocessing *options)
{
    Job job = {command, .options = options};
    Error error = read_records(command, &options->stream, finish_one, &job);
    TRY(job.expired ? success() : error);
    summarise(&job);
    return success();
}
