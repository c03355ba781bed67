/* kiln embed: `build --embed` for records that are already built. */
#include "record/embed.h"
#include "base/problems.h"
#include "record/stream.h"
#include "task/task.h"

typedef struct {
    const Command *command;
    Stream stream;
    bool inputs_once;
    json_t *supplied; /* ids of the tasks whose inputs have been written */
    Problems problems;
} Job;

static Error embed(Job *job, Arena *arena, const Task *task, json_t *record)
{
    TRY(embed_code(arena, record));
    if (job->inputs_once && json_object_get(job->supplied, task->id.hex)) {
        json_object_del(json_object_get(record, "artifact"), "inputs");
        return success();
    }
    TRY(embed_inputs(arena, record));
    json_object_set_new(job->supplied, task->id.hex, json_true());
    return success();
}

static Error visit(Arena *arena, json_t *record, void *context)
{
    Job *job = context;
    if (record_failed(record) && !json_object_get(record, "artifact"))
        return record_write(record);
    const Task *task;
    Error error = task_from_record(record, &task);
    if (error.failed)
        return skip_record(job->command, &job->stream, error.message);
    task_refresh_record(record, task);
    error = embed(job, arena, task, record);
    if (error.failed)
        drop_embedded(record);
    note_problem(job->command, &job->problems, error);
    return record_write(record);
}

int main(int argc, char **argv)
{
    Job job = {.supplied = json_object()};
    const Option options[] = {
        {"inputs-once", .flag = &job.inputs_once,
         .help = "carry a task's named inputs in its first record only"},
        STRICT_OPTION(job.stream),
        {0},
    };
    const Command command = {
        "embed", "[FILE...]",
        "Put into built records what another machine needs to run them. That is the code and the\n"
        "named inputs, as with `kiln build --embed`, but taken from the store without compiling.",
        "kiln rank --top 5 db.jsonl | kiln embed | ssh board kiln-run --race", options};
    job.command = &command;
    SCOPED_ARENA(arena);
    int status = 0;
    if (parse_options(&arena, &command, argc, argv, &job.stream.files, &status))
        status =
            stream_status(&command, &job.stream, read_records(&command, &job.stream, visit, &job));
    json_decref(job.supplied);
    return status ? status : job.problems.last.failed;
}
