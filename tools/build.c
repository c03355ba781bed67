/* Compiles each candidate into the store, or writes into it why it cannot be compiled. */
#include "artifact/artifact.h"
#include "base/problems.h"
#include "record/candidate.h"
#include "record/stream.h"

typedef struct {
    const Command *command;
    Stream stream;
    ArtifactBuilder builder;
    Problems problems;
} Job;

static Error build_one(Arena *arena, json_t *record, void *context)
{
    Job *job = context;
    if (!record_begin(record, PIPE_BUILD))
        return record_write(record);
    Candidate candidate;
    Error damage = candidate_read(arena, record, &candidate);
    if (damage.failed)
        return skip_record(job->command, &job->stream, damage.message);
    Error problem = build_artifact(&job->builder, arena, record);
    note_problem(job->command, &job->problems, problem);
    if (problem.failed)
        json_object_del(record, "artifact");
    if (!job->builder.expired)
        return record_write(record);
    json_object_del(record, "error");
    return failure("the deadline has passed");
}

int main(int argc, char **argv)
{
    Job job = {.builder.timeout = 15};
    const Option options[] = {
        {"embed", .flag = &job.builder.embed,
         .help = "carry the code and named inputs in the record, for another machine's run"},
        {"emulate", .flag = &job.builder.emulate,
         .help = "also build GPU kernels for `run --emulate` (the default without a GPU)"},
        {"no-emulation", .flag = &job.builder.never_emulate, .help = "never do that"},
        {"timeout", .number = &job.builder.timeout, .value = "S",
         .help = "give up on a candidate after S seconds (default 15)"},
        {"deadline", .number = &job.builder.deadline, .value = "T",
         .help = "stop at Unix time T, and drop the candidates that are left"},
        STRICT_OPTION(job.stream),
        {0},
    };
    const Command command = {
        .name = "build",
        .operands = "[FILE...]",
        .summary = "Compile candidates, and add `artifact` or `error` to each.",
        .example =
            "kiln task matmul.kiln | kiln sample -n 20 | kiln postproc | kiln build | kiln run",
        .options = options,
    };
    job.command = &command;
    Arena arena = {0};
    int status = 0;
    if (parse_options(&arena, &command, argc, argv, &job.stream.files, &status)) {
        Error error = read_records(&command, &job.stream, build_one, &job);
        status = stream_status(&command, &job.stream, job.builder.expired ? success() : error);
    }
    worker_stop(&job.builder.worker);
    arena_free(&arena);
    return status ? status : job.problems.last.failed;
}
