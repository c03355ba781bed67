#include "record/candidate.h"

#include "base/text.h"

json_t *candidate_new(Arena *arena, const json_t *base, const Origin *origin, const Strings *steps)
{
    json_t *record = json_copy((json_t *)base);
    record_begin(record, PIPE_SAMPLE);
    json_t *schedule = json_pack("{s:s}", "id", "");
    json_object_set_new(record, "schedule", schedule);
    const Template *template = origin->template;
    if (template) {
        json_t *knobs = json_object();
        for (int i = 0; i < template->knobs.count; i++)
            json_object_set_new(knobs, template->knobs.items[i].name,
                                knob_to_json(arena, &template->knobs.items[i], origin->point[i]));
        json_object_set_new(schedule, "template", strings_to_json(&template->source));
        json_object_set_new(schedule, "knobs", knobs);
    }
    record_set_steps(record, steps);
    return record;
}

Strings candidate_source(Arena *arena, const json_t *record)
{
    return strings_from_json(arena, record_value(record, "schedule", "template"));
}

bool candidate_point(Arena *arena, const json_t *record, const Template *template, Point point)
{
    const json_t *knobs = record_value(record, "schedule", "knobs");
    bool exact = true;
    for (int i = 0; i < template->knobs.count; i++) {
        const json_t *value = json_object_get(knobs, template->knobs.items[i].name);
        exact &= value && knob_nearest(arena, &template->knobs.items[i], value, &point[i]);
    }
    return exact;
}

typedef struct {
    const Task *task;
    Strings source;
    Template *template; /* NULL if it does not parse */
} Parsed;

static bool same_lines(const Strings *left, const Strings *right)
{
    bool same = left->count == right->count;
    for (int i = 0; same && i < left->count; i++)
        same = same_text(left->items[i], right->items[i]);
    return same;
}

static const Template *parse_once(const Task *task, const Strings *source)
{
    static Arena arena;
    static LIST(Parsed) parsed;
    for (int i = parsed.count - 1; i >= 0; i--) {
        const Parsed *known = &parsed.items[i];
        if (known->task == task && same_lines(source, &known->source))
            return known->template;
    }
    Parsed added = {.task = task};
    for (int i = 0; i < source->count; i++)
        PUSH(&arena, added.source, arena_text(&arena, source->items[i]));
    if (template_parse(&arena, task, "template", &added.source, &added.template).failed)
        added.template = NULL;
    PUSH(&arena, parsed, added);
    return added.template;
}

/* Whether the steps are what the template gave, and then just what postprocessors added. */
static bool accounts_for(Arena *arena, Strings given, const json_t *appended, const Strings *steps)
{
    Strings added = strings_from_json(arena, appended);
    for (int i = 0; i < added.count; i++)
        PUSH(arena, given, added.items[i]);
    return same_lines(steps, &given);
}

static Origin find_origin(Arena *arena, json_t *record, const Task *task, const Strings *steps)
{
    json_t *schedule = json_object_get(record, "schedule");
    Strings source = candidate_source(arena, record);
    Origin origin = {
        json_is_array(json_object_get(schedule, "template")) ? parse_once(task, &source) : NULL,
        NULL};
    if (origin.template) {
        origin.point = NEW_ARRAY(arena, int64_t, origin.template->knobs.count);
        Strings given = {0};
        if (candidate_point(arena, record, origin.template, origin.point) &&
            !template_steps(arena, origin.template, origin.point, &given).failed &&
            accounts_for(arena, given, json_object_get(schedule, "appended"), steps))
            return origin;
    }
    json_object_del(schedule, "template");
    json_object_del(schedule, "knobs");
    json_object_del(schedule, "appended");
    return (Origin){0};
}

void candidate_extend(json_t *record, const Strings *steps, int before)
{
    json_t *schedule = json_object_get(record, "schedule");
    if (steps->count > before && json_object_get(schedule, "template")) {
        if (!json_is_array(json_object_get(schedule, "appended")))
            json_object_set_new(schedule, "appended", json_array());
        for (int i = before; i < steps->count; i++)
            json_array_append_new(json_object_get(schedule, "appended"),
                                  json_string(steps->items[i]));
    }
    record_set_steps(record, steps);
}

Error candidate_read(Arena *arena, json_t *record, Candidate *candidate)
{
    *candidate = (Candidate){0};
    TRY(task_from_record(record, &candidate->task));
    TRY(record_steps(arena, record, &candidate->steps));
    task_refresh_record(record, candidate->task);
    record_set_steps(record, &candidate->steps);
    candidate->origin = find_origin(arena, record, candidate->task, &candidate->steps);
    return success();
}
