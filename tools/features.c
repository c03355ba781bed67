/* kiln features: adds to each candidate the vectors that a learned cost model sees. */
#include "cost/features.h"
#include "record/stream.h"

typedef struct {
    const Command *command;
    Stream stream;
    const char *const *names;
} Job;

static Error describe_one(Arena *arena, json_t *record, void *context)
{
    Job *job = context;
    const Task *task = NULL;
    Strings steps = {0};
    Profile *profile = NULL;
    Error error = task_from_record(record, &task);
    if (!error.failed)
        error = record_steps(arena, record, &steps);
    if (error.failed && record_failed(record))
        return record_write(record);
    if (error.failed)
        return skip_record(job->command, &job->stream, error.message);
    record_set_steps(record, &steps);
    json_object_del(record, "features");
    error = profile_steps(arena, task, &steps, &profile);
    if (!error.failed)
        json_object_set_new(record, "features", features_to_json(profile, job->names));
    else if (!record_failed(record))
        record_fail(record, PIPE_POSTPROC, FAULT_INVALID_SCHEDULE, error.message);
    return record_write(record);
}

int main(int argc, char **argv)
{
    Job job = {0};
    const Option options[] = {STRICT_OPTION(job.stream), {0}};
    const Command command = {
        .name = "features",
        .operands = "[FILE...]",
        .summary = "Add `features` to each candidate: a named vector for each store statement.",
        .example = "kiln rank --top 1 db.jsonl | kiln features | jq '.features.stores[]'",
        .options = options,
    };
    job.command = &command;
    Arena arena = {0};
    int status = 0;
    if (parse_options(&arena, &command, argc, argv, &job.stream.files, &status)) {
        job.names = feature_names(&arena);
        Error error = read_records(&command, &job.stream, describe_one, &job);
        status = stream_status(&command, &job.stream, error);
    }
    arena_free(&arena);
    return status;
}
