#include "database/query.h"

#include "base/file.h"
#include "base/text.h"
#include "workload/workload.h"

#include <errno.h>
#include <unistd.h>

static const char *const all_fields[] = {RANKING_FIELDS, TARGET_FIELDS, "task.workload.id",
                                         "task.workload.family", NULL};

const char *const *selection_fields(const Selection *selection)
{
    bool detailed = selection->workloads.count || selection->family_ids.count ||
                    selection->targets.count || selection->threads;
    return detailed ? all_fields : ranking_fields;
}

Error selection_prepare(Arena *arena, Selection *selection)
{
    /* A file stands for its workload at any values of the parameters. */
    for (int i = 0; i < selection->workloads.count; i++) {
        const char *path = selection->workloads.items[i];
        const char *extension = strrchr(path, '.');
        if (!strchr(path, '/') && !(extension && same_text(extension, ".kiln")))
            continue;
        char *source = NULL;
        Workload *workload = NULL;
        TRY(file_read_text(arena, path, MAX_SOURCE_BYTES, &source));
        TRY(workload_parse(arena, path, source, NULL, 0, &workload));
        PUSH(arena, selection->families, workload->family.hex);
    }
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

static bool has_id(const Strings *starts, const json_t *record, const char *field, const char *key)
{
    return starts->count == 0 || starts_with_any(record_text(record, field, key), starts);
}

static bool has_workload(const Selection *selection, const json_t *record)
{
    const Strings *workloads = &selection->workloads;
    return has_id(workloads, record, "task.workload", "id") ||
           has_id(workloads, record, "task.workload", "family") ||
           is_among(record_text(record, "task.workload", "family"), &selection->families) ||
           is_among(record_text(record, "task", "name"), workloads);
}

static bool is_for_machine(const json_t *record, const Target *machine)
{
    const json_t *features = record_value(record, "task.target", "features");
    bool same = record_says(record, "task.target", "arch", machine->arch) &&
                record_says(record, "task.target", "cpu", machine->cpu) &&
                json_array_size(features) == (size_t)machine->features.count;
    for (size_t i = 0; same && i < json_array_size(features); i++)
        same = is_among(json_string_value(json_array_get(features, i)), &machine->features);
    return same;
}

static bool has_target(const Selection *selection, const json_t *record)
{
    if (selection->threads > 0 &&
        record_number(record, "task.target", "threads") != (double)selection->threads)
        return false;
    for (int i = 0; i < selection->machines.count; i++)
        if (is_for_machine(record, &selection->machines.items[i]))
            return true;
    return selection->targets.count == 0 ||
           is_among(record_text(record, "task.target", "cpu"), &selection->targets) ||
           is_among(record_text(record, "task.target", "arch"), &selection->targets);
}

bool selection_has(const Selection *selection, const json_t *record)
{
    return record_suits_kind(record, selection->kind) && has_task(selection, record) &&
           has_id(&selection->task_ids, record, "task", "id") &&
           has_id(&selection->family_ids, record, "task.workload", "family") &&
           has_workload(selection, record) && has_target(selection, record);
}

typedef struct {
    Query *query;
    RecordVisitor *visit;
    void *context;
    bool any_selected;
} Reading;

static Error remember(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    Query *query = context;
    if (selection_has(&query->selection, record))
        seen_add(&query->seen, record);
    return success();
}

static Error read_databases(Query *query)
{
    for (int index = 0; index < query->unseen.count; index++) {
        const char **path = &query->unseen.items[index];
        if (access(*path, F_OK) != 0 && errno == ENOENT)
            continue;
        Stream database = {.files = {path, 1, 1},
                           .only = selection_fields(&query->selection),
                           .may_be_unreadable = true};
        TRY(read_records(query->command, &database, remember, query));
        query->stream.damaged += query->stream.strict ? database.damaged : 0;
    }
    return success();
}

static Error filter(Arena *arena, json_t *record, void *context)
{
    Reading *reading = context;
    Query *query = reading->query;
    Error error = ranking_check(record);
    if (error.failed)
        return skip_record(query->command, &query->stream, error.message);
    Strings steps = {0};
    if (query->recompute_ids && !record_steps(arena, record, &steps).failed)
        record_set_steps(record, &steps);
    if (!selection_has(&query->selection, record))
        return success();
    reading->any_selected = true;
    return seen_has(&query->seen, record) ? success()
                                          : reading->visit(arena, record, reading->context);
}

Error query_read(Query *query, RecordVisitor *visit, void *context)
{
    Reading reading = {query, visit, context, false};
    if (!query->stream.only)
        query->stream.only = selection_fields(&query->selection);
    Error error = read_databases(query);
    if (!error.failed)
        error = read_records(query->command, &query->stream, filter, &reading);
    seen_free(&query->seen);
    if (!error.failed && !reading.any_selected && query->stream.records > 0 && query->warns_of_none)
        fprintf(stderr, "kiln %s: no record is of that task, workload and target\n",
                query->command->name);
    return error;
}
