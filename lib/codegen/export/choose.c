#include "codegen/export/choose.h"

#include "base/text.h"
#include "record/ranking.h"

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

typedef LIST(const Entry *) Rivals;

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

Error chooser_add(Chooser *chooser, Arena *arena, json_t *record, Error *damage)
{
    const Task *task = NULL;
    *damage = refresh_ids(arena, record, &task);
    if (damage->failed)
        return success();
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

/* 0 cannot run here, 1 can, 2 has just this host's instructions, and 3 its threads too. */
static int fit_to_host(const Target *target, const Target *host)
{
    if (target_runs_here(target).failed)
        return 0;
    if (target->features.count != host->features.count)
        return 1;
    return target->threads == host->threads ? 3 : 2;
}

static Error refuse_rivals(Arena *arena, const char *name, const Rivals *rivals)
{
    Text list = {.arena = arena};
    for (int i = 0; i < rivals->count; i++) {
        const Task *task = rivals->items[i]->task;
        text_add(&list, "%s%.8s: %s, threads %d", i > 0 ? "; " : "", task->id.hex, task->target.cpu,
                 task->target.threads);
    }
    return failure("%d tasks are named %s, and no single one suits this machine best; "
                   "select one by task.id with jq, or name them apart with --name (%s)",
                   rivals->count, name, text_string(&list));
}

static Error settle(Arena *arena, const char *name, const Rivals *rivals, const Entry **winner)
{
    const Id *workload = &rivals->items[0]->task->workload->id;
    for (int i = 1; i < rivals->count; i++) {
        const Id *other = &rivals->items[i]->task->workload->id;
        if (!same_text(workload->hex, other->hex))
            return failure("two different workloads are named %s (workload.id %.8s and %.8s); "
                           "select one with jq, or name them apart with --name",
                           name, workload->hex, other->hex);
    }
    Target host;
    TRY(target_from_name(arena, "host", &host));
    int best_fit = 0;
    *winner = NULL;
    for (int i = 0; i < rivals->count; i++) {
        int fit = fit_to_host(&rivals->items[i]->task->target, &host);
        if (fit >= best_fit)
            *winner = fit > best_fit ? rivals->items[i] : NULL;
        best_fit = fit > best_fit ? fit : best_fit;
    }
    return *winner ? success() : refuse_rivals(arena, name, rivals);
}

static Error choose(Chooser *chooser, const char *name, Choice *choice)
{
    Rivals rivals = {0};
    bool any_failed = false;
    for (int i = 0; i < chooser->entries.count; i++) {
        const Entry *entry = &chooser->entries.items[i];
        if (!json_object_get(entry->names, name))
            continue;
        any_failed |= json_object_size(entry->failed) > 0;
        if (entry->best)
            PUSH(&chooser->arena, rivals, entry);
    }
    if (rivals.count == 0) {
        *choice = (Choice){.name = name, .all_failed = any_failed};
        return success();
    }
    const Entry *winner = rivals.items[0];
    if (rivals.count > 1)
        TRY(settle(&chooser->arena, name, &rivals, &winner));
    *choice = (Choice){.name = name,
                       .task = winner->task,
                       .record = winner->best,
                       .timed = winner->timed,
                       .for_this_host = rivals.count > 1};
    return success();
}

static bool has_name(const Choices *choices, const char *name)
{
    for (int i = 0; i < choices->count; i++) {
        if (same_text(choices->items[i].name, name))
            return true;
    }
    return false;
}

Error chooser_decide(Chooser *chooser, Choices *choices)
{
    for (int i = 0; i < chooser->entries.count; i++)
        TRY(find_best(chooser, i));
    *choices = (Choices){0};
    for (int i = 0; i < chooser->entries.count; i++) {
        const char *name = NULL;
        const json_t *member = NULL;
        json_object_foreach (chooser->entries.items[i].names, name, member) {
            if (has_name(choices, name))
                continue;
            Choice choice;
            TRY(choose(chooser, name, &choice));
            PUSH(&chooser->arena, *choices, choice);
        }
    }
    return success();
}
