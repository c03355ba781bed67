#include "search/recall.h"

#include "record/output.h"

#include <stdlib.h>

/* More than a race, a descent or a cost model takes. */
enum { BEST_KEPT = 500, NEWEST_KEPT = 1500 };

typedef struct {
    Spooled text;
    const char *ids;
    int task;
    int place; /* among its task's, from 0 */
    bool kept;
} Entry;

typedef struct {
    Arena *arena;
    const Stream *stream;
    Ranking *ranking;
    json_t *task_numbers; /* by id */
    int *counts;          /* of each task's entries */
    LIST(Entry) entries;  /* by Standing.order */
} Recall;

/* kiln's own ids need no quoting, and no other can match a candidate's. */
static const char *plain_id(const json_t *record, const char *field)
{
    const char *id = record_text(record, field, "id");
    return id && !id[strspn(id, "0123456789abcdef")] ? id : "";
}

static Error add_entry(Arena *scratch, json_t *record, void *context)
{
    (void)scratch;
    Recall *recall = context;
    const Stream *stream = recall->stream;
    const json_t *number = json_object_get(recall->task_numbers, record_text(record, "task", "id"));
    if (!number || !(record_has_result(record) || record_failed(record)))
        return success();
    Entry entry = {.task = (int)json_integer_value(number)};
    entry.place = recall->counts[entry.task]++;
    entry.ids =
        arena_format(recall->arena, "\"schedule\":{\"id\":\"%s\"},\"artifact\":{\"id\":\"%s\"}",
                     plain_id(record, "schedule"), plain_id(record, "artifact"));
    TRY(spool_put(&recall->ranking->spool, stream->text, stream->length, stream->file,
                  stream->offset, &entry.text));
    PUSH(recall->arena, recall->entries, entry);
    return ranking_add_visited(recall->ranking, record, stream);
}

/* A race's winner decides the places of others. A time that no longer stands must go, since what
 * superseded it may. */
static void keep_best_and_newest(Recall *recall, int ranked_task)
{
    int count = 0;
    int ranked = ranking_count(recall->ranking, ranked_task);
    Standing *const *standings = ranking_standings(recall->ranking, ranked_task, &count);
    for (int place = 0; place < count; place++) {
        const Standing *standing = standings[place];
        Entry *entry = &recall->entries.items[standing->order];
        bool is_new = entry->place >= count - NEWEST_KEPT;
        entry->kept = count <= BEST_KEPT + NEWEST_KEPT ||
                      (place < ranked ? place < BEST_KEPT || is_new || standing->won_race
                                      : is_new && standing->failed);
    }
}

static Error write_entry(const Recall *recall, const Entry *entry, Recalled *task)
{
    if (!entry->kept) {
        text_add(&task->older, "{\"task\":{\"id\":\"%s\"},%s}\n", task->id, entry->ids);
        return success();
    }
    SCOPED_ARENA(scratch);
    const char *text = NULL;
    size_t length = 0;
    TRY(spool_text(&scratch, &recall->ranking->spool, &entry->text, &text));
    char *line = format_text(text, entry->text.length, &length);
    if (!line)
        return failure("cannot write a record as JSON");
    text_add(&task->history, "%.*s", (int)length, line);
    free(line);
    return success();
}

Error recall_tasks(Arena *arena, Query *query, Recalled *tasks, int task_count, int64_t *count)
{
    SCOPED_RANKING(ranking);
    json_auto_t *numbers = json_object();
    Recall recall = {arena, &query->stream, &ranking, numbers,
                     .counts = NEW_ARRAY(arena, int, task_count)};
    for (int task = 0; task < task_count; task++) {
        json_object_set_new(numbers, tasks[task].id, json_integer(task));
        tasks[task].history.arena = tasks[task].older.arena = arena;
    }
    TRY(query_read(query, add_entry, &recall));
    for (int task = 0; task < ranking.tasks.count; task++)
        keep_best_and_newest(&recall, task);
    for (int i = 0; i < recall.entries.count; i++)
        TRY(write_entry(&recall, &recall.entries.items[i], &tasks[recall.entries.items[i].task]));
    *count = recall.entries.count;
    return success();
}
