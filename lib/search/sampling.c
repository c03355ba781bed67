#include "search/sampling.h"

#include "base/file.h"
#include "base/text.h"
#include "search/batch.h"
#include "search/wild.h"
#include "sketch/sketch.h"

#include <inttypes.h>
#include <stdio.h>

enum { LARGEST_TEMPLATE = 1 << 20 };

/* A space no larger than this is searched to its end, rather than given up on. */
enum { LARGEST_SWEPT = 20000 };

/* The templates' spaces one after another, as one. */
static Error space_size(const Sketches *sketches, int64_t *size)
{
    *size = 0;
    for (int i = 0; i < sketches->count; i++) {
        int64_t count = template_count(sketches->items[i].template);
        if (count < 0 || __builtin_add_overflow(*size, count, size))
            return failure("the space has more than 2^63 points");
    }
    return success();
}

static Error offer_point(Batch *batch, const Sketches *sketches, int64_t index)
{
    const Sketch *sketch = sketches->items;
    for (; index >= template_count(sketch->template); sketch++)
        index -= template_count(sketch->template);
    Arena arena = {0};
    Error error =
        batch_offer(batch, &arena,
                    &(Origin){sketch->template, template_point(&arena, sketch->template, index)});
    arena_free(&arena);
    return error;
}

static Error draw_point(Batch *batch, Arena *arena, void *context)
{
    const Sketches *sketches = context;
    double total = 0;
    const Template *template = sketches->items[0].template;
    for (int i = 0; i < sketches->count; i++) {
        const Sketch *sketch = &sketches->items[i];
        total += sketch->weight;
        if (random_unit(&batch->random) * total < sketch->weight)
            template = sketch->template;
    }
    Point point = NEW_ARRAY(arena, int64_t, template->knobs.count);
    for (int i = 0; i < template->knobs.count; i++)
        point[i] = random_below(&batch->random, template->knobs.items[i].count);
    return batch_offer(batch, arena, &(Origin){template, point});
}

/* Up to `wanted` distinct candidates; every one, if the space has no more than that. */
static Error sample_sketches(Batch *batch, Sketches *sketches, int64_t wanted)
{
    TRY(batch_fill(batch, wanted, draw_point, sketches));
    int64_t size = 0;
    if (space_size(sketches, &size).failed || size > LARGEST_SWEPT)
        return success();
    for (int64_t index = 0; index < size && batch->written < wanted; index++)
        TRY(offer_point(batch, sketches, index));
    return success();
}

static Error draw_wild(Batch *batch, Arena *arena, void *context)
{
    (void)context;
    Strings steps = wild_steps(arena, batch->task, &batch->random);
    return batch_offer_steps(batch, arena, &(Origin){0}, &steps);
}

/* The point nearest to `record`'s in the sketch of the same name, if the record is of the same
 * operator, at whatever shape and target. */
static Error sample_like(Batch *batch, const Sketches *sketches, const json_t *record)
{
    const char *family = record_text(json_object_get(record, "task"), "workload", "family");
    if (!family || !same_text(family, batch->task->workload->family.hex) || record_failed(record))
        return success();
    Arena arena = {0};
    Strings source = candidate_source(&arena, record);
    const char *name = sketch_name(&source);
    Error error = success();
    for (int i = 0; i < sketches->count && !error.failed; i++) {
        const Sketch *sketch = &sketches->items[i];
        if (name ? !sketch->name || !same_text(name, sketch->name) : sketch->name != NULL)
            continue;
        Point point = NEW_ARRAY(&arena, int64_t, sketch->template->knobs.count);
        candidate_point(&arena, record, sketch->template, point);
        error = batch_offer(batch, &arena, &(Origin){sketch->template, point});
    }
    arena_free(&arena);
    return error;
}

/* A template file holds one template, or several sketches as `sample --sketches` prints them. */
static Error read_templates(Arena *arena, const Task *task, const char *path, const char *text,
                            Sketches *sketches)
{
    Strings lines = split_lines(arena, text);
    for (int first = 0, end = 0; first < lines.count || sketches->count == 0; first = end) {
        bool headed = false;
        for (end = first; end < lines.count; end++) {
            bool heading = sketch_name(&(Strings){lines.items + end, 1, 1}) != NULL;
            if (heading && headed)
                break;
            headed = headed || heading;
        }
        Strings source = {lines.items + first, end - first, 0};
        while (source.count > 0 && !*source.items[source.count - 1])
            source.count--;
        const char *name = sketch_name(&source);
        Template *template = NULL;
        TRY(template_parse_part(arena, task, path, &source, first, &template));
        PUSH(arena, *sketches, (Sketch){name, template, .weight = 1});
    }
    return success();
}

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

static Error enumerate(const Sampling *job, Batch *batch, const Sketches *sketches)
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

static Error sample_task(const Sampling *job, Arena *arena, Batch *batch)
{
    batch->random = random_stream((uint64_t)job->seed, batch->task->id.hex);
    if (job->wild)
        return batch_fill(batch, job->wanted, draw_wild, NULL);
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
    for (size_t i = 0; i < json_array_size(job->precedents) && batch->written < job->wanted; i++)
        TRY(sample_like(batch, &sketches, json_array_get(job->precedents, i)));
    return job->like ? success() : sample_sketches(batch, &sketches, job->wanted);
}

static Error visit_task(Arena *arena, json_t *record, void *context)
{
    Sampling *job = context;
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
    batch.seen = json_object();
    error = sample_task(job, arena, &batch);
    json_decref(batch.seen);
    if (batch.invalid > 0 && (job->template || batch.written == 0) && !job->like)
        fprintf(stderr, "kiln sample: %s: %s%" PRId64 " invalid-schedule, such as: %s\n",
                batch.task->name,
                batch.written || job->index >= 0 ? "" : "no point is legal: ", batch.invalid,
                batch.refusal.message);
    /* An illegal point that was asked for by number is written, with its error, and so is data. */
    bool empty = batch.written == 0 && !batch.exhaustive;
    job->fell_short |= batch.invalid > 0 && !job->like && (empty || job->stream.strict);
    return error;
}

static Error keep_precedent(Arena *arena, json_t *record, void *precedents)
{
    (void)arena;
    json_array_append(precedents, record);
    return success();
}

Error sample_tasks(Arena *arena, const Command *command, Sampling *job)
{
    if (job->path)
        TRY(file_read_text(arena, job->path, LARGEST_TEMPLATE, &job->template));
    job->command = command;
    job->precedents = json_array();
    Stream like = {.files = {&job->like, 1, 1}};
    Error error =
        job->like ? read_records(command, &like, keep_precedent, job->precedents) : success();
    if (!error.failed)
        error = read_records(command, &job->stream, visit_task, job);
    json_decref(job->precedents);
    seen_free(&job->tasks);
    TRY(error);
    return fflush(stdout) == 0 && !ferror(stdout) ? success() : failure("cannot write the output");
}
