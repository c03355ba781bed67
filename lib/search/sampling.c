#include "search/sampling.h"

#include "base/text.h"
#include "search/wild.h"

/* A space no larger than this is searched to its end, rather than given up on. */
enum { LARGEST_SWEPT = 20000 };

Error space_size(const Sketches *sketches, int64_t *size)
{
    *size = 0;
    for (int i = 0; i < sketches->count; i++) {
        int64_t count = template_count(sketches->items[i].template);
        if (count < 0 || __builtin_add_overflow(*size, count, size))
            return failure("the space has more than 2^63 points");
    }
    return success();
}

Error offer_point(Batch *batch, const Sketches *sketches, int64_t index)
{
    const Sketch *sketch = sketches->items;
    for (; index >= template_count(sketch->template); sketch++)
        index -= template_count(sketch->template);
    Arena arena = {0};
    Error error = batch_offer(
        batch, &(Origin){sketch->template, template_point(&arena, sketch->template, index)});
    arena_free(&arena);
    return error;
}

typedef struct {
    const Sketches *sketches;
    Random *random;
} Sampler;

static Error draw_point(Batch *batch, Arena *arena, void *context)
{
    const Sampler *sampler = context;
    double total = 0;
    const Template *template = sampler->sketches->items[0].template;
    for (int i = 0; i < sampler->sketches->count; i++) {
        const Sketch *sketch = &sampler->sketches->items[i];
        total += sketch->weight;
        if (random_unit(sampler->random) * total < sketch->weight)
            template = sketch->template;
    }
    Point point = NEW_ARRAY(arena, int64_t, template->knobs.count);
    for (int i = 0; i < template->knobs.count; i++)
        point[i] = random_below(sampler->random, template->knobs.items[i].count);
    return batch_offer(batch, &(Origin){template, point});
}

Error sample_sketches(Batch *batch, const Sketches *sketches, Random *random, int64_t wanted)
{
    TRY(batch_fill(batch, wanted, draw_point, &(Sampler){sketches, random}));
    int64_t size = 0;
    if (space_size(sketches, &size).failed || size > LARGEST_SWEPT)
        return success();
    for (int64_t index = 0; index < size && batch->written < wanted; index++)
        TRY(offer_point(batch, sketches, index));
    return success();
}

static Error draw_wild(Batch *batch, Arena *arena, void *random)
{
    Strings steps = wild_steps(arena, batch->task, random);
    return batch_offer_steps(batch, arena, &(Origin){0}, &steps);
}

Error sample_wild(Batch *batch, Random *random, int64_t wanted)
{
    return batch_fill(batch, wanted, draw_wild, random);
}

Error sample_like(Batch *batch, const Sketches *sketches, const json_t *record)
{
    const char *family = json_string_value(
        json_object_get(json_object_get(json_object_get(record, "task"), "workload"), "family"));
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
        error = batch_offer(batch, &(Origin){sketch->template, point});
    }
    arena_free(&arena);
    return error;
}

Error read_templates(Arena *arena, const Task *task, const char *path, const char *text,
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
