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
    json_t *best;    /* set by find_best */
    bool timed;
} Entry;

struct Chooser {
    Arena arena;
    Ranking *ranking;
    LIST(Entry) entries;
};

Chooser *chooser_new(void)
{
    Arena arena = {0};
    Chooser *chooser = NEW(&arena, Chooser);
    *chooser = (Chooser){.arena = arena, .ranking = ranking_new(1)};
    return chooser;
}

void chooser_free(Chooser *chooser)
{
    for (int i = 0; i < chooser->entries.count; i++) {
        const Entry *entry = &chooser->entries.items[i];
        json_decref(entry->task_json);
        json_decref(entry->names);
        json_decref(entry->untimed);
        json_decref(entry->failed);
        json_decref(entry->best);
    }
    ranking_free(chooser->ranking);
    Arena arena = chooser->arena;
    arena_free(&arena);
}

static Entry *find_entry(Chooser *chooser, const Task *task, json_t *task_json)
{
    for (int i = 0; i < chooser->entries.count; i++) {
        if (same_text(chooser->entries.items[i].task->id.hex, task->id.hex))
            return &chooser->entries.items[i];
    }
    PUSH(&chooser->arena, chooser->entries,
         (Entry){.task = task,
                 .task_json = json_incref(task_json),
                 .names = json_object(),
                 .untimed = json_object(),
                 .failed = json_object()});
    return &chooser->entries.items[chooser->entries.count - 1];
}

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

typedef struct {
    Chooser *chooser;
    const Command *command;
    Stream *stream;
} Reading;

static Error collect(Arena *arena, json_t *record, void *context)
{
    const Reading *reading = context;
    Chooser *chooser = reading->chooser;
    const Task *task = NULL;
    Error damage = refresh_ids(arena, record, &task);
    if (damage.failed)
        return skip_record(reading->command, reading->stream, damage.message);
    Entry *entry = find_entry(chooser, task, json_object_get(record, "task"));
    json_object_set_new(entry->names, task->name, json_true());
    const char *schedule = record_text(record, "schedule", "id");
    if (schedule && record_failed(record))
        json_object_set_new(entry->failed, schedule, json_true());
    else if (schedule && !has_real_time(record))
        json_object_set(entry->untimed, schedule,
                        json_object_get(json_object_get(record, "schedule"), "steps"));
    return ranking_add(chooser->ranking, record);
}

static Error find_best(Chooser *chooser, int number)
{
    Entry *entry = &chooser->entries.items[number];
    if (ranking_count(chooser->ranking, number) > 0) {
        TRY(ranking_record(chooser->ranking, number, 0, &entry->best));
        entry->timed = has_real_time(entry->best);
        if (entry->timed)
            return success();
        json_decref(entry->best);
        entry->best = NULL;
    }
    const char *schedule = NULL;
    json_t *steps = NULL;
    json_object_foreach (entry->untimed, schedule, steps) {
        if (!json_object_get(entry->failed, schedule)) {
            entry->best = json_pack("{s:O, s:{s:s, s:O}}", "task", entry->task_json, "schedule",
                                    "id", schedule, "steps", steps);
            break;
        }
    }
    return success();
}

static Choice choice_of(const Entry *entry, const char *name)
{
    return (Choice){.name = name,
                    .task = entry->task,
                    .record = entry->best,
                    .timed = entry->timed,
                    .all_failed = !entry->best && json_object_size(entry->failed) > 0};
}

Error chooser_read(Chooser *chooser, const Command *command, Stream *stream, Choices *choices)
{
    TRY(read_records(command, stream, collect, &(Reading){chooser, command, stream}));
    *choices = (Choices){0};
    for (int i = 0; i < chooser->entries.count; i++) {
        TRY(find_best(chooser, i));
        const char *name = NULL;
        const json_t *member = NULL;
        json_object_foreach (chooser->entries.items[i].names, name, member)
            PUSH(&chooser->arena, *choices, choice_of(&chooser->entries.items[i], name));
    }
    return success();
}
