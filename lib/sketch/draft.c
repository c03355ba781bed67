#include "sketch/draft.h"

static const char HEADING[] = "# sketch ";

int count_reads(const Schedule *schedule, const Stage *stage)
{
    Stages readers = stage_readers(schedule, stage);
    int count = 0;
    for (int i = 0; i < readers.count; i++) {
        Values loads = stage_loads(schedule->ir->arena, readers.items[i], readers.items[i]->body);
        for (int j = 0; j < loads.count; j++)
            count += loads.items[j]->buffer == stage->buffer;
    }
    return count;
}

Error start_writer(Arena *arena, const Task *task, const char *layout,
                   bool (*inlines)(const Schedule *, const Stage *), Writer *writer)
{
    *writer =
        (Writer){arena, schedule_new(arena, task), &task->target, .layout = layout, .threaded = ""};
    TRY(expand_bodies(writer->schedule));
    for (int i = 0; i < writer->schedule->stages.count; i++) {
        Stage *stage = writer->schedule->stages.items[i];
        if (stage->role != ROLE_LET || stage->reducer || !inlines(writer->schedule, stage))
            continue;
        stage->place = PLACE_INLINE;
        if (expand_bodies(writer->schedule).failed) {
            stage->place = PLACE_ROOT;
            TRY(expand_bodies(writer->schedule));
        } else {
            say(writer, &writer->lines, "compute_inline %s", stage->name);
        }
    }
    return infer_bounds(writer->schedule);
}

Writer fork_writer(const Writer *start)
{
    Writer writer = *start;
    writer.lines.capacity = writer.placements.capacity = 0;
    return writer;
}

Error add_sketch(const Writer *writer, const char *name, double weight, Sketches *sketches)
{
    Strings source = {0};
    PUSH(writer->arena, source, arena_format(writer->arena, "%s%s", HEADING, name));
    const Strings *parts[] = {&writer->lines, &writer->placements, &writer->packs,
                              &writer->layouts};
    for (int i = 0; i < COUNT(parts); i++) {
        for (int j = 0; j < parts[i]->count; j++)
            PUSH(writer->arena, source, parts[i]->items[j]);
    }
    Template *template = NULL;
    TRY(template_parse(writer->arena, writer->schedule->task, name, &source, &template));
    PUSH(writer->arena, *sketches, (Sketch){name, template, weight});
    return success();
}

const char *sketch_name(const Strings *source)
{
    bool headed = source->count > 0 && strncmp(source->items[0], HEADING, strlen(HEADING)) == 0;
    return headed ? source->items[0] + strlen(HEADING) : NULL;
}

Units find_units(const Writer *writer)
{
    const Schedule *schedule = writer->schedule;
    Units units = {0};
    for (int i = 0; i < schedule->stages.count; i++) {
        Unit unit = {schedule->stages.items[i], {0}};
        if (!unit.stage->nest || (unit.stage->reducer && fusable_consumer(schedule, unit.stage)))
            continue;
        for (int j = 0; j <= i; j++) {
            Stage *sum = schedule->stages.items[j];
            if (sum->nest && sum->reducer &&
                (j == i || fusable_consumer(schedule, sum) == unit.stage))
                PUSH(writer->arena, unit.sums, sum);
        }
        PUSH(writer->arena, units, unit);
    }
    return units;
}
