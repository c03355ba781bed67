#include "database/lookup.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct {
    const Command *command;
    Lookup *lookup;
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
    if (name && !job->lookup->sources.listing)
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
    if (job->lookup->misses) {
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
        return skip_record(job->command, &job->lookup->stream, "the record has no task");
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
    error = job->lookup->misses ? success() : record_write(answer);
    json_decref(answer);
    return error;
}

Error look_up(const Command *command, Lookup *lookup)
{
    Job job = {command, lookup, .asked = json_object()};
    int64_t damaged = 0;
    Error error = merged_open(command, &lookup->sources, &damaged, &job.merged);
    if (!error.failed)
        error = lookup->sources.listing ? merged_list(job.merged, answer_one, &job)
                                        : read_records(command, &lookup->stream, answer_one, &job);
    lookup->stream.damaged += damaged;
    merged_free(job.merged);
    json_decref(job.asked);
    if (error.failed || job.missed + job.broken == 0)
        return error;
    return failure("no answer for %" PRId64 " of %" PRId64 " tasks%s", job.missed + job.broken,
                   job.tasks, job.broken ? "" : " (tune them, or add --fallback analytic)");
}
