#include "database/selection.h"

#include "base/file.h"
#include "base/text.h"
#include "database/ranking.h"
#include "workload/workload.h"

static const char *const all_fields[] = {
    RANKING_FIELDS,    "task.workload.id",     "task.workload.family", "task.target.arch",
    "task.target.cpu", "task.target.features", "task.target.threads",  NULL,
};

const char *const *selection_fields(const Selection *selection)
{
    bool detailed = selection->workloads.count || selection->family_ids.count ||
                    selection->targets.count || selection->threads;
    return detailed ? all_fields : ranking_fields;
}

/* A file stands for its workload at any values of the parameters. */
static Error add_family(Arena *arena, Selection *selection, const char *path)
{
    char *source = NULL;
    Workload *workload = NULL;
    TRY(file_read_text(arena, path, MAX_SOURCE_BYTES, &source));
    TRY(workload_parse(arena, path, source, NULL, 0, &workload));
    PUSH(arena, selection->families, workload->family.hex);
    return success();
}

static bool names_file(const char *workload)
{
    const char *extension = strrchr(workload, '.');
    return strchr(workload, '/') || (extension && same_text(extension, ".kiln"));
}

Error selection_prepare(Arena *arena, Selection *selection)
{
    for (int i = 0; i < selection->workloads.count; i++)
        if (names_file(selection->workloads.items[i]))
            TRY(add_family(arena, selection, selection->workloads.items[i]));
    /* A name that this kiln does not know may still be in a database, from a later one. */
    for (int i = 0; i < selection->targets.count; i++) {
        Target machine;
        if (!target_from_name(arena, selection->targets.items[i], &machine).failed)
            PUSH(arena, selection->machines, machine);
    }
    return success();
}

static bool has_task(const Selection *selection, const json_t *record)
{
    return selection->tasks.count == 0 ||
           starts_with_any(record_text(record, "task", "id"), &selection->tasks) ||
           is_among(record_text(record, "task", "name"), &selection->tasks);
}

static bool has_ids(const Selection *selection, const json_t *record)
{
    const Strings *tasks = &selection->task_ids;
    const Strings *families = &selection->family_ids;
    const json_t *task = json_object_get(record, "task");
    return (tasks->count == 0 || starts_with_any(record_text(record, "task", "id"), tasks)) &&
           (families->count == 0 ||
            starts_with_any(record_text(task, "workload", "family"), families));
}

static bool has_workload(const Selection *selection, const json_t *record)
{
    if (selection->workloads.count == 0)
        return true;
    const json_t *task = json_object_get(record, "task");
    const char *family = record_text(task, "workload", "family");
    return starts_with_any(record_text(task, "workload", "id"), &selection->workloads) ||
           starts_with_any(family, &selection->workloads) ||
           is_among(family, &selection->families) ||
           is_among(record_text(record, "task", "name"), &selection->workloads);
}

static bool is_for_machine(const json_t *task, const Target *machine)
{
    const char *arch = record_text(task, "target", "arch");
    const char *cpu = record_text(task, "target", "cpu");
    const json_t *features = json_object_get(json_object_get(task, "target"), "features");
    bool same = arch && cpu && same_text(arch, machine->arch) && same_text(cpu, machine->cpu) &&
                json_array_size(features) == (size_t)machine->features.count;
    for (size_t i = 0; same && i < json_array_size(features); i++)
        same = is_among(json_string_value(json_array_get(features, i)), &machine->features);
    return same;
}

static bool has_target(const Selection *selection, const json_t *record)
{
    const json_t *task = json_object_get(record, "task");
    const json_t *threads = json_object_get(json_object_get(task, "target"), "threads");
    if (selection->threads > 0 && json_number_value(threads) != (double)selection->threads)
        return false;
    for (int i = 0; i < selection->machines.count; i++)
        if (is_for_machine(task, &selection->machines.items[i]))
            return true;
    return selection->targets.count == 0 ||
           is_among(record_text(task, "target", "cpu"), &selection->targets) ||
           is_among(record_text(task, "target", "arch"), &selection->targets);
}

bool selection_has(const Selection *selection, const json_t *record)
{
    return record_suits_kind(record, selection->kind) && has_task(selection, record) &&
           has_ids(selection, record) && has_workload(selection, record) &&
           has_target(selection, record);
}
