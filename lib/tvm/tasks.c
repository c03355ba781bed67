#include "tvm/tasks.h"

#include "base/text.h"
#include "tvm/formats.h"
#include "tvm/key.h"

Error prepare_mappings(LoggedTasks *all)
{
    all->fixed = NEW_ARRAY(all->arena, MappedTask, all->mappings.count);
    for (int i = 0; i < all->mappings.count; i++) {
        const Mapping *mapping = &all->mappings.items[i];
        Error error = mapping_uses_key(mapping)
                          ? success()
                          : mapping_make_task(all->arena, mapping, NULL, &all->fixed[i]);
        if (error.failed)
            return mapping->origin ? failure("%s: %s", mapping->origin, error.message) : error;
    }
    return success();
}

LoggedTask *find_logged_task(LoggedTasks *all, const json_t *record)
{
    const char *id = record_text(record, "task", "id");
    if (!all->numbers)
        all->numbers = json_object();
    if (!json_object_get(all->numbers, id)) {
        const json_t *logged = logged_part(record, "task");
        LoggedTask task = {.key = key_of_task(logged), .kind = target_kind(all->arena, logged)};
        task.text = json_text(all->arena, task.key, JSON_ENSURE_ASCII);
        json_object_set_new(all->numbers, id, json_integer(all->tasks.count));
        PUSH(all->arena, all->tasks, task);
    }
    return &all->tasks.items[json_integer_value(json_object_get(all->numbers, id))];
}

static void leave_out(LoggedTask *task, const char *cause, const char *detail)
{
    json_decref(task->mapped.json);
    task->mapped = (MappedTask){0};
    task->cause = cause;
    task->detail = detail;
}

/* The first mapping that is for the key decides. */
static void map_task(LoggedTasks *all, LoggedTask *task)
{
    for (int i = 0; i < all->mappings.count; i++) {
        const Mapping *mapping = &all->mappings.items[i];
        if (mapping->pattern && !key_matches(task->key, mapping->pattern))
            continue;
        task->mapped = all->fixed[i];
        Error error = json_incref(task->mapped.json)
                          ? success()
                          : mapping_make_task(all->arena, mapping, task->key, &task->mapped);
        if (error.failed)
            leave_out(task, "the workload cannot be made from the key",
                      arena_format(all->arena, "%s", error.message));
        return;
    }
    leave_out(task, "no workload is given for the key", task->text);
}

/* A workload that names no key is for the log's only key, or else for those that it fits best. */
static void keep_best_fits(LoggedTasks *all, const Workload *workload)
{
    int best = 0;
    bool several = false;
    int *fits = NEW_ARRAY(all->arena, int, all->tasks.count);
    for (int i = 0; i < all->tasks.count; i++) {
        const LoggedTask *task = &all->tasks.items[i];
        fits[i] = key_fit(all->arena, task->key, workload);
        best = fits[i] > best ? fits[i] : best;
        several |= !same_text(task->text, all->tasks.items[0].text);
    }
    for (int i = 0; i < all->tasks.count; i++) {
        LoggedTask *task = &all->tasks.items[i];
        if (several && (best == 0 || fits[i] < best))
            leave_out(task,
                      "the key is not the workload's, by its numbers (say which is with "
                      "--workload-key or --map)",
                      task->text);
        else if (best == 0 && key_numbers(all->arena, task->key).count > 0)
            all->doubt = task->text;
    }
}

static bool suits_target(const LoggedTask *task)
{
    return is_gpu_kind(task->kind) == target_is_gpu(&task->mapped.task->target);
}

/* A GPU's schedule can run on a CPU, but its times must not be ranked among a CPU's. */
static void check_target(const LoggedTasks *all, LoggedTask *task)
{
    if (!task->mapped.task || suits_target(task))
        return;
    if (!is_gpu_kind(task->kind)) {
        leave_out(task, "a CPU's schedule has no threads for a GPU", NULL);
        return;
    }
    for (int i = 0; i < all->tasks.count && task->mapped.task; i++) {
        const LoggedTask *other = &all->tasks.items[i];
        if (other->mapped.task && suits_target(other) &&
            same_text(other->mapped.task->id.hex, task->mapped.task->id.hex))
            leave_out(task, "it is for a GPU, and the task has records for a CPU", NULL);
    }
}

void map_logged_tasks(LoggedTasks *all)
{
    for (int i = 0; i < all->tasks.count; i++)
        map_task(all, &all->tasks.items[i]);
    if (all->mappings.count == 1 && !all->mappings.items[0].pattern && all->fixed[0].task)
        keep_best_fits(all, all->fixed[0].task->workload);
    for (int i = 0; i < all->tasks.count; i++)
        check_target(all, &all->tasks.items[i]);
}

void free_logged_tasks(LoggedTasks *all)
{
    for (int i = 0; i < all->tasks.count; i++) {
        json_decref(all->tasks.items[i].key);
        json_decref(all->tasks.items[i].mapped.json);
    }
    for (int i = 0; i < all->mappings.count; i++) {
        json_decref(all->mappings.items[i].pattern);
        json_decref(all->fixed ? all->fixed[i].json : NULL);
    }
    json_decref(all->numbers);
}
