/* kiln sample: candidates for each task, from its sketches or from a template. */
#include "base/file.h"
#include "base/text.h"
#include "record/stream.h"
#include "search/postproc.h"
#include "search/sampling.h"

#include <inttypes.h>
#include <stdio.h>

enum { LARGEST_TEMPLATE = 1 << 20 };

typedef struct {
    const Command *command;
    Stream stream;
    int64_t wanted, seed, index;
    const char *path, *layout, *like;
    char *template;
    bool all, count, sketches, wild;
    json_t *models; /* the records of --like */
    Seen tasks;
    bool barren; /* some task got no legal candidate */
} Job;

static Error print_sketches(const Sketches *sketches)
{
    for (int i = 0; i < sketches->count; i++) {
        const Strings *source = &sketches->items[i].template->source;
        for (int j = 0; j < source->count; j++)
            puts(source->items[j]);
        puts("");
    }
    return success();
}

static Error enumerate(const Job *job, Batch *batch, const Sketches *sketches)
{
    int64_t size = 0;
    TRY(space_size(sketches, &size));
    if (job->count) {
        printf("%" PRId64 "\n", size);
        return success();
    }
    if (job->index >= size)
        return failure("--index %" PRId64 " is past the space, which has %" PRId64 " points from 0",
                       job->index, size);
    batch->exhaustive = true;
    for (int64_t index = job->all ? 0 : job->index; index < (job->all ? size : job->index + 1);
         index++)
        TRY(offer_point(batch, sketches, index));
    return success();
}

static Error sample_task(const Job *job, Arena *arena, Batch *batch)
{
    Random random = random_stream((uint64_t)job->seed, batch->task->id.hex);
    if (job->wild)
        return sample_wild(batch, &random, job->wanted);
    Sketches sketches = {0};
    if (job->template)
        TRY(read_templates(arena, batch->task, job->path, job->template, &sketches));
    else
        TRY(task_sketches(arena, batch->task, job->layout, &sketches));
    for (int i = 0; i < sketches.count && job->stream.strict; i++) {
        if (sketches.items[i].refusal)
            return failure("sketch %s: %s", sketches.items[i].name, sketches.items[i].refusal);
    }
    batch->trusting = !job->template && !job->stream.strict;
    if (job->sketches)
        return print_sketches(&sketches);
    if (job->all || job->count || job->index >= 0)
        return enumerate(job, batch, &sketches);
    for (size_t i = 0; i < json_array_size(job->models) && batch->written < job->wanted; i++)
        TRY(sample_like(batch, &sketches, json_array_get(job->models, i)));
    return job->like ? success() : sample_sketches(batch, &sketches, &random, job->wanted);
}

static Error visit_task(Arena *arena, json_t *record, void *context)
{
    Job *job = context;
    Batch batch = {.base = record};
    Error error = task_from_record(record, &batch.task);
    if (error.failed)
        return skip_record(job->command, &job->stream, error.message);
    task_refresh_record(record, batch.task);
    json_object_del(record, "error");
    /* A database names each task many times. */
    json_object_set_new(record, "schedule", json_pack("{s:s}", "id", batch.task->name));
    json_object_del(record, "artifact");
    if (seen_has(&job->tasks, record))
        return success();
    seen_add(&job->tasks, record);
    error = sample_task(job, arena, &batch);
    seen_free(&batch.seen);
    if (batch.invalid > 0 && (job->template || batch.written == 0) && !job->like)
        fprintf(stderr, "kiln sample: %s: %s%" PRId64 " invalid-schedule, such as: %s\n",
                batch.task->name,
                batch.written || job->index >= 0 ? "" : "no point is legal: ", batch.invalid,
                batch.refusal.message);
    /* An illegal point that was asked for by number is written, with its error, and so is data. */
    bool empty = batch.written == 0 && !batch.exhaustive;
    job->barren |= batch.invalid > 0 && !job->like && (empty || job->stream.strict);
    return error;
}

static Error keep_model(Arena *arena, json_t *record, void *models)
{
    (void)arena;
    json_array_append(models, record);
    return success();
}

static Error sample(Job *job, Arena *arena)
{
    if (job->path)
        TRY(file_read_text(arena, job->path, LARGEST_TEMPLATE, &job->template));
    if (job->like)
        TRY(read_records(job->command, &(Stream){.files = {&job->like, 1, 1}}, keep_model,
                         job->models));
    TRY(read_records(job->command, &job->stream, visit_task, job));
    return fflush(stdout) == 0 && !ferror(stdout) ? success() : failure("cannot write the output");
}

int main(int argc, char **argv)
{
    Job job = {.wanted = 64, .index = -1, .layout = "create", .models = json_array()};
    const Option options[] = {
        {"n", .integer = &job.wanted, .value = "N",
         .help = "write up to N candidates for each task (default 64)"},
        {"seed", .integer = &job.seed, .value = "S", .help = "the seed of the draws (default 0)"},
        {"template", .text = &job.path, .value = "F",
         .help = "use this template, not the sketches"},
        {"index", .integer = &job.index, .value = "I",
         .help = "write point I of the space, from 0"},
        {"all", .flag = &job.all, .help = "write every point, in order"},
        {"count", .flag = &job.count, .help = "print how many points there are"},
        {"sketches", .flag = &job.sketches, .help = "print the sketches, as templates"},
        {"layout", .text = &job.layout, .value = "MODE",
         .help = "when sketches lay constants out: none, run or create (default)"},
        {"like", .text = &job.like, .value = "DB",
         .help = "write the nearest point to each record of the same operator in DB"},
        {"wild", .flag = &job.wild, .help = "draw arbitrary legal steps, to test kiln"},
        STRICT_OPTION(job.stream),
        {0},
    };
    const Command command = {
        "sample", "[FILE...]", "Writes distinct candidates for each task.",
        "kiln task matmul.kiln | kiln sample -n 200 | kiln postproc | kiln build | kiln run",
        options};
    job.command = &command;
    Arena arena = {0};
    int status = 0;
    bool go_on = parse_options(&arena, &command, argc, argv, &job.stream.files, &status);
    int modes = job.all + job.count + job.sketches + job.wild + (job.index >= 0) + !!job.like;
    if (go_on && (modes > 1 || (job.wild && job.path)))
        status = usage_error(&command, "give only one of --all, --count, --index, --sketches, "
                                       "--like and --wild, and no template with --wild");
    else if (go_on && !is_layout_mode(job.layout))
        status = usage_error(&command, "--layout is none, run or create");
    else if (go_on)
        status = stream_status(&command, &job.stream, sample(&job, &arena));
    json_decref(job.models);
    seen_free(&job.tasks);
    arena_free(&arena);
    return status ? status : job.barren;
}
