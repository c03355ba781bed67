#include "record/record.h"

#include "base/text.h"

#include <stdlib.h>
#include <time.h>

static const char *const stage_names[] = {
    [PIPE_SAMPLE] = "sample",
    [PIPE_POSTPROC] = "postproc",
    [PIPE_BUILD] = "build",
    [PIPE_RUN] = "run",
};

static const char *const fault_names[] = {
    [FAULT_REJECTED] = "rejected",
    [FAULT_INVALID_SCHEDULE] = "invalid-schedule",
    [FAULT_COMPILE] = "compile",
    [FAULT_COMPILE_DEVICE] = "compile-device",
    [FAULT_RUNTIME] = "runtime",
    [FAULT_WRONG_ANSWER] = "wrong-answer",
    [FAULT_BUILD_TIMEOUT] = "build-timeout",
    [FAULT_RUN_TIMEOUT] = "run-timeout",
    [FAULT_UNKNOWN] = "unknown",
};

static const char *const kinds[KIND_UNKNOWN] = {"warm",     "cold-constants", "cold", "in-network",
                                                "imported", "emulated",       "fake"};

/* Each field goes stale when its stage, or an earlier one, runs again. */
static const struct {
    const char *name;
    PipeStage stage;
} fields[] = {
    {"schedule", PIPE_SAMPLE},   {"score", PIPE_POSTPROC}, {"stage_scores", PIPE_POSTPROC},
    {"features", PIPE_POSTPROC}, {"artifact", PIPE_BUILD}, {"result", PIPE_RUN},
    {"error", PIPE_RUN},         {"lookup", PIPE_SAMPLE},
};

bool record_failed(const json_t *record)
{
    const json_t *error = json_object_get(record, "error");
    return error && !json_is_null(error);
}

static bool failed_before(const json_t *record, PipeStage stage)
{
    for (int later = (int)stage; later < COUNT(stage_names); later++)
        if (record_says(record, "error", "stage", stage_names[later]))
            return false;
    return record_failed(record) && stage != PIPE_SAMPLE;
}

bool record_begin(json_t *record, PipeStage stage)
{
    if (failed_before(record, stage))
        return false;
    for (int index = 0; index < COUNT(fields); index++)
        if (fields[index].stage >= stage)
            json_object_del(record, fields[index].name);
    return true;
}

void record_fail(json_t *record, PipeStage stage, FaultKind kind, const char *message)
{
    json_object_del(record, "result");
    json_object_set_new(record, "error",
                        json_pack("{s:s, s:s, s:o}", "stage", stage_names[stage], "kind",
                                  fault_names[kind], "message", lenient_string(message)));
}

json_t *record_value(const json_t *record, const char *field, const char *key)
{
    size_t length = strcspn(field, ".");
    const json_t *inner = json_object_getn(record, field, length);
    return field[length] ? record_value(inner, field + length + 1, key)
                         : json_object_get(inner, key);
}

const char *record_text(const json_t *record, const char *field, const char *key)
{
    return json_string_value(record_value(record, field, key));
}

double record_number(const json_t *record, const char *field, const char *key)
{
    return json_number_value(record_value(record, field, key));
}

bool record_says(const json_t *record, const char *field, const char *key, const char *text)
{
    const char *own = record_text(record, field, key);
    return own && same_text(own, text);
}

const char *record_kind(const json_t *record)
{
    const char *kind = record_text(record, "result", "kind");
    if (!kind || !same_text(kind, "measured"))
        return kind;
    if (json_is_true(record_value(record, "result", "in_network")))
        return "in-network";
    if (json_is_true(record_value(record, "result", "cold")))
        return "cold";
    return json_is_true(record_value(record, "result", "cold_constants")) ? "cold-constants"
                                                                          : "warm";
}

int kind_number(const char *name)
{
    int index = 0;
    while (index < COUNT(kinds) && !(name && same_text(name, kinds[index])))
        index++;
    return index;
}

bool is_result_kind(const char *name)
{
    return kind_number(name) < KIND_UNKNOWN || same_text(name, "measured");
}

Error check_kind_option(const char *name)
{
    return !name || is_result_kind(name)
               ? success()
               : failure("--kind is measured, imported, emulated or fake; or, for some of the "
                         "measured, warm, cold-constants, cold or in-network");
}

double parse_time(const char *text, double otherwise)
{
    struct tm fields = {0};
    char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &fields) : NULL;
    if (!rest && text)
        rest = strptime(text, "%Y-%m-%d %H:%M:%S", &fields);
    if (!rest)
        return otherwise;
    double fraction = *rest == '.' ? strtod(rest, &rest) : 0;
    struct tm zone = {0};
    long east = strptime(rest, "%z", &zone) ? zone.tm_gmtoff : 0;
    return (double)(timegm(&fields) - east) + fraction;
}

bool record_has_result(const json_t *record)
{
    const json_t *result = json_object_get(record, "result");
    return result && !json_is_null(result) && !record_says(record, "result", "kind", "checked") &&
           !record_failed(record);
}

bool record_suits_kind(const json_t *record, const char *kind)
{
    if (kind && record_value(record, "error", "tvm"))
        return same_text(kind, "imported");
    if (!kind || !record_has_result(record) || record_says(record, "result", "kind", kind))
        return true;
    return record_kind(record) && same_text(record_kind(record), kind);
}

Error record_steps(Arena *arena, const json_t *record, Strings *steps)
{
    *steps = (Strings){0};
    const json_t *schedule = json_object_get(record, "schedule");
    if (!json_is_object(schedule))
        return failure("the record has no schedule ('kiln sample' makes candidates of a task)");
    const json_t *list = json_object_get(schedule, "steps");
    if (!json_is_array(list))
        return failure("schedule.steps is not a list");
    for (size_t index = 0; index < json_array_size(list); index++) {
        const char *step = json_string_value(json_array_get(list, index));
        if (!step)
            return failure("schedule.steps[%zu] is not a string", index);
        PUSH(arena, *steps, arena_text(arena, step));
    }
    return success();
}

bool record_uses_winograd(const json_t *record)
{
    static const char verb[] = "winograd";
    const json_t *steps = record_value(record, "schedule", "steps");
    for (size_t index = 0; index < json_array_size(steps); index++) {
        const char *step = json_string_value(json_array_get(steps, index));
        if (step && strncmp(step + strspn(step, " \t\r\n"), verb, strlen(verb)) == 0)
            return true;
    }
    return false;
}

Id steps_id(const Strings *steps)
{
    SCOPED_ARENA(arena);
    Text text = {.arena = &arena};
    for (int index = 0; index < steps->count; index++)
        text_add(&text, "%s\n", steps->items[index]);
    return id_of_text(text_string(&text));
}

void record_set_steps(json_t *record, const Strings *steps)
{
    json_t *schedule = json_object_get(record, "schedule");
    if (!json_is_object(schedule)) {
        schedule = json_object();
        json_object_set_new(record, "schedule", schedule);
    }
    json_object_set_new(schedule, "id", json_string(steps_id(steps).hex));
    json_object_set_new(schedule, "steps", strings_to_json(steps));
}
