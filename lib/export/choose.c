#include "export/choose.h"

#include "base/text.h"
#include "database/ranking.h"

/* What was read of one task. Entries are numbered as the ranking numbers its tasks. */
typedef struct {
    const Task *task;
    json_t *task_json;
    json_t *names;   /* a set: a task's id does not cover its name */
    json_t *untimed; /* the steps of each candidate without a real time, by schedule id */
    json_t *failed;  /* a set of schedule ids */
} Entry;

typedef struct {
    Arena *arena;
    const Command *command;
    Stream *stream;
    Ranking *ranking;
    LIST(Entry) entries;
} Chooser;

static bool has_real_time(const json_t *record)
{
    const char *kind = record_text(record, "result", "kind");
    return record_has_result(record) && kind && !same_text(kind, "fake");
}

static Error refresh_ids(Arena *arena, json_t *record, const Task **task)
{
    TRY(task_from_record(record, task));
    json_object_set_new(json_object_get(record, "task"), "id", json_string((*task)->id.hex));
    if (json_object_get(record, "schedule") || record_has_result(record)) {
        Strings steps = {0};
        TRY(record_steps(arena, record, &steps));
        record_set_steps(record, &steps);
    }
    return ranking_check(record);
}

static Error collect(Arena *arena, json_t *record, void *context)
{
    Chooser *chooser = context;
    const Task *task = NULL;
    Error damage = refresh_ids(arena, record, &task);
    if (damage.failed)
        return skip_record(chooser->command, chooser->stream, damage.message);
    TRY(ranking_add(chooser->ranking, record));
    int number = ranking_find(chooser->ranking, task->id.hex);
    if (number == chooser->entries.count)
        PUSH(chooser->arena, chooser->entries,
             (Entry){task, json_incref(json_object_get(record, "task")), json_object(),
                     json_object(), json_object()});
    const Entry *entry = &chooser->entries.items[number];
    json_object_set_new(entry->names, task->name, json_true());
    const char *schedule = record_text(record, "schedule", "id");
    if (schedule && record_failed(record))
        json_object_set_new(entry->failed, schedule, json_true());
    else if (schedule && !has_real_time(record))
        json_object_set(entry->untimed, schedule,
                        json_object_get(json_object_get(record, "schedule"), "steps"));
    return success();
}

static json_t *first_untimed(const Entry *entry)
{
    const char *schedule = NULL;
    json_t *steps = NULL;
    json_object_foreach (entry->untimed, schedule, steps) {
        if (!json_object_get(entry->failed, schedule))
            return json_pack("{s:O, s:{s:s, s:O}}", "task", entry->task_json, "schedule", "id",
                             schedule, "steps", steps);
    }
    return NULL;
}

static Error add_choices(Chooser *chooser, int number, Choices *choices)
{
    const Entry *entry = &chooser->entries.items[number];
    json_t *best = NULL;
    if (ranking_count(chooser->ranking, number) > 0)
        TRY(ranking_record(chooser->ranking, number, 0, &best));
    bool timed = best && has_real_time(best);
    const char *name = NULL;
    const json_t *member = NULL;
    json_object_foreach (entry->names, name, member) {
        json_t *record = timed ? json_incref(best) : first_untimed(entry);
        PUSH(chooser->arena, *choices,
             (Choice){arena_format(chooser->arena, "%s", name), entry->task, record, timed,
                      .all_failed = !record && json_object_size(entry->failed) > 0});
    }
    json_decref(best);
    return success();
}

Error choices_read(Arena *arena, const Command *command, Stream *stream, Choices *choices)
{
    SCOPED_RANKING(ranking);
    Chooser chooser = {arena, command, stream, .ranking = &ranking};
    Error error = read_records(command, stream, collect, &chooser);
    for (int i = 0; i < chooser.entries.count; i++) {
        if (!error.failed)
            error = add_choices(&chooser, i, choices);
        const Entry *entry = &chooser.entries.items[i];
        json_decref(entry->task_json);
        json_decref(entry->names);
        json_decref(entry->untimed);
        json_decref(entry->failed);
    }
    return error;
}

void choices_free(const Choices *choices)
{
    for (int i = 0; i < choices->count; i++)
        json_decref(choices->items[i].record);
}
