#include "tvm/importer.h"

#include "base/text.h"
#include "tvm/formats.h"
#include "tvm/key.h"
#include "tvm/translate.h"

Error importer_prepare(Importer *importer)
{
    importer->fixed = NEW_ARRAY(importer->arena, MappedTask, importer->mappings.count);
    for (int i = 0; i < importer->mappings.count; i++) {
        const Mapping *mapping = &importer->mappings.items[i];
        Error error = mapping_uses_key(mapping)
                          ? success()
                          : mapping_make_task(importer->arena, mapping, NULL, &importer->fixed[i]);
        if (error.failed)
            return mapping->origin ? failure("%s: %s", mapping->origin, error.message) : error;
    }
    return success();
}

static LoggedTask *find_logged(Importer *importer, const json_t *record)
{
    const char *id = record_text(record, "task", "id");
    if (!importer->numbers)
        importer->numbers = json_object();
    if (!json_object_get(importer->numbers, id)) {
        const json_t *logged = logged_part(record, "task");
        LoggedTask task = {.key = key_of_task(logged),
                           .kind = target_kind(importer->arena, logged)};
        task.text = json_text(importer->arena, task.key, JSON_ENSURE_ASCII);
        json_object_set_new(importer->numbers, id, json_integer(importer->tasks.count));
        PUSH(importer->arena, importer->tasks, task);
    }
    return &importer->tasks.items[json_integer_value(json_object_get(importer->numbers, id))];
}

void importer_note(Importer *importer, const json_t *record)
{
    find_logged(importer, record)->records++;
}

static void leave_out(LoggedTask *task, const char *cause, const char *detail)
{
    json_decref(task->mapped.json);
    task->mapped = (MappedTask){0};
    task->cause = cause;
    task->detail = detail;
}

/* The first mapping that is for the key decides. */
static void map_task(Importer *importer, LoggedTask *task)
{
    for (int i = 0; i < importer->mappings.count; i++) {
        const Mapping *mapping = &importer->mappings.items[i];
        if (mapping->pattern && !key_matches(task->key, mapping->pattern))
            continue;
        task->mapped = importer->fixed[i];
        Error error = json_incref(task->mapped.json)
                          ? success()
                          : mapping_make_task(importer->arena, mapping, task->key, &task->mapped);
        if (error.failed)
            leave_out(task, "the workload cannot be made from the key",
                      arena_format(importer->arena, "%s", error.message));
        return;
    }
    leave_out(task, "no workload is given for the key", task->text);
}

/* A workload that names no key is for the log's only key, or else for those that it fits best. */
static void keep_best_fits(Importer *importer, const Workload *workload)
{
    int best = 0;
    bool several = false;
    int *fits = NEW_ARRAY(importer->arena, int, importer->tasks.count);
    for (int i = 0; i < importer->tasks.count; i++) {
        const LoggedTask *task = &importer->tasks.items[i];
        fits[i] = key_fit(importer->arena, task->key, workload);
        best = fits[i] > best ? fits[i] : best;
        several |= !same_text(task->text, importer->tasks.items[0].text);
    }
    for (int i = 0; i < importer->tasks.count; i++) {
        LoggedTask *task = &importer->tasks.items[i];
        if (several && (best == 0 || fits[i] < best))
            leave_out(task,
                      "the key is not the workload's, by its numbers (say which is with "
                      "--workload-key or --map)",
                      task->text);
        else if (best == 0 && key_numbers(importer->arena, task->key).count > 0)
            importer->doubt = task->text;
    }
}

static bool suits_target(const LoggedTask *task)
{
    return is_gpu_kind(task->kind) == target_is_gpu(&task->mapped.task->target);
}

/* A GPU's schedule can run on a CPU, but its times must not be ranked among a CPU's. */
static void check_target(const Importer *importer, LoggedTask *task)
{
    if (!task->mapped.task || suits_target(task))
        return;
    if (!is_gpu_kind(task->kind)) {
        leave_out(task, "a CPU's schedule has no threads for a GPU", NULL);
        return;
    }
    for (int i = 0; i < importer->tasks.count && task->mapped.task; i++) {
        const LoggedTask *other = &importer->tasks.items[i];
        if (other->mapped.task && suits_target(other) &&
            same_text(other->mapped.task->id.hex, task->mapped.task->id.hex))
            leave_out(task, "it is for a GPU, and the task has records for a CPU", NULL);
    }
}

void importer_settle(Importer *importer)
{
    for (int i = 0; i < importer->tasks.count; i++)
        map_task(importer, &importer->tasks.items[i]);
    if (importer->mappings.count == 1 && !importer->mappings.items[0].pattern &&
        importer->fixed[0].task)
        keep_best_fits(importer, importer->fixed[0].task->workload);
    for (int i = 0; i < importer->tasks.count; i++)
        check_target(importer, &importer->tasks.items[i]);
}

static void count_cause(Importer *importer, const char *cause, const char *where,
                        const char *detail)
{
    int place = 0;
    while (place < importer->causes.count && !same_text(importer->causes.items[place].cause, cause))
        place++;
    if (place == importer->causes.count) {
        Arena *arena = importer->arena;
        PUSH(arena, importer->causes,
             (Untranslated){arena_format(arena, "%s", cause),
                            *detail ? arena_format(arena, "%s: %s", where, detail) : NULL, 0});
    }
    importer->causes.items[place].count++;
}

static Error translate(Arena *arena, const LoggedTask *task, const json_t *record,
                       Translation *result)
{
    const MappedTask *mapped = &task->mapped;
    if (has_format(record, "metaschedule")) {
        result->cause = "MetaSchedule's traces are not translated";
        return failure("%s", "");
    }
    if (!mapped->task) {
        result->cause = task->cause;
        return failure("%s", task->detail ? task->detail : "");
    }
    if (!json_object_get(record, "schedule"))
        return success();
    if (has_format(record, "ansor"))
        return translate_ansor(arena, mapped->task, record, result);
    if (mapped->template)
        return translate_autotvm(arena, mapped->task, mapped->template, record, result);
    result->cause = "an AutoTVM config needs --template";
    return failure("%s", "");
}

static void set_schedule(json_t *record, const Translation *result)
{
    json_t *logged = json_incref(logged_part(record, "schedule"));
    json_t *schedule = json_pack("{s:s}", "id", "");
    json_object_set_new(record, "schedule", schedule);
    if (result->template.count > 0 && json_object_size(result->knobs) > 0) {
        json_t *lines = json_array();
        for (int i = 0; i < result->template.count; i++)
            json_array_append_new(lines, json_string(result->template.items[i]));
        json_object_set_new(schedule, "template", lines);
        json_object_set(schedule, "knobs", result->knobs);
    }
    record_set_steps(record, &result->steps);
    json_object_set(logged, "translated_to", json_object_get(schedule, "id"));
    json_object_set_new(schedule, "tvm", logged);
    /* With an id, TVM's failure would withdraw the times that these steps have here. */
    if (record_failed(record))
        json_object_del(schedule, "id");
}

bool importer_translate(Importer *importer, Arena *arena, json_t *record, const char *where)
{
    const LoggedTask *task = find_logged(importer, record);
    Translation result = {.knobs = json_object(), .cause = ""};
    Error error = translate(arena, task, record, &result);
    if (error.failed) {
        count_cause(importer, result.cause, where, error.message);
        json_object_set_new(
            logged_part(record, "schedule"), "untranslated",
            json_sprintf("%s%s%s", result.cause, *error.message ? ": " : "", error.message));
    } else {
        json_t *own = json_copy(task->mapped.json);
        json_object_set(own, "tvm", logged_part(record, "task"));
        json_object_set_new(record, "task", own);
        if (json_object_get(record, "schedule"))
            set_schedule(record, &result);
        importer->translated++;
    }
    json_decref(result.knobs);
    return !error.failed;
}

void importer_free(Importer *importer)
{
    for (int i = 0; i < importer->tasks.count; i++) {
        json_decref(importer->tasks.items[i].key);
        json_decref(importer->tasks.items[i].mapped.json);
    }
    for (int i = 0; i < importer->mappings.count; i++) {
        json_decref(importer->mappings.items[i].pattern);
        json_decref(importer->fixed ? importer->fixed[i].json : NULL);
    }
    json_decref(importer->numbers);
}
