#include "database/ranking.h"

#include <string.h>
#include <xxhash.h>

const char *const ranking_fields[] = {RANKING_FIELDS, NULL};

void ranking_free(Ranking *ranking)
{
    json_decref(ranking->task_numbers);
    spool_free(&ranking->spool);
    arena_free(&ranking->arena);
}

static Key key_of(const char *id)
{
    return id ? XXH3_64bits(id, strlen(id)) | 1U : 0;
}

Error ranking_check(const json_t *record)
{
    if (!record_text(record, "task", "id"))
        return failure("the record has no task.id");
    const json_t *seconds = record_value(record, "result", "seconds");
    if (record_has_result(record) && (!json_is_number(seconds) || json_number_value(seconds) < 0))
        return failure("result.seconds is not a time");
    return success();
}

int ranking_find(const Ranking *ranking, const char *id)
{
    const json_t *number = json_object_get(ranking->task_numbers, id);
    return number ? (int)json_integer_value(number) : -1;
}

static RankedTask *find_task(Ranking *ranking, const char *id)
{
    int number = ranking_find(ranking, id);
    if (number >= 0)
        return &ranking->tasks.items[number];
    if (!ranking->task_numbers)
        ranking->task_numbers = json_object();
    json_object_set_new(ranking->task_numbers, id, json_integer(ranking->tasks.count));
    PUSH(&ranking->arena, ranking->tasks, (RankedTask){.id = arena_text(&ranking->arena, id)});
    return &ranking->tasks.items[ranking->tasks.count - 1];
}

Error ranking_add_visited(Ranking *ranking, const json_t *record, const Stream *stream)
{
    return ranking_add_under(ranking, record_text(record, "task", "id"), false, record, stream);
}

Error ranking_add_under(Ranking *ranking, const char *id, bool admit_untimed, const json_t *record,
                        const Stream *stream)
{
    TRY(ranking_check(record));
    RankedTask *task = find_task(ranking, id);
    bool untimed = !record_has_result(record) && !record_failed(record);
    if (untimed && !(admit_untimed && json_object_get(record, "schedule")))
        return success();
    const json_t *race = record_value(record, "result", "race");
    /* A record with no date is taken to follow the one before it. */
    task->last_at = parse_time(record_text(record, "result", "at"), task->last_at);
    Standing *standing = NEW(&ranking->arena, Standing);
    *standing = (Standing){
        .keys[KEY_SCHEDULE] = key_of(record_text(record, "schedule", "id")),
        .keys[KEY_ARTIFACT] = key_of(record_text(record, "artifact", "id")),
        .keys[KEY_RACE] = key_of(json_is_true(race) ? "" : json_string_value(race)),
        .failed = record_failed(record),
        .kind = untimed ? KIND_UNTIMED : kind_number(record_kind(record)),
        .seconds = record_number(record, "result", "seconds"),
        .at = task->last_at,
        .order = ranking->added++,
        .line = stream->line,
    };
    if (!standing->failed)
        TRY(spool_put(&ranking->spool, stream->text, stream->length, stream->file, stream->offset,
                      &standing->text));
    PUSH(&ranking->arena, task->standings, standing);
    task->ranked = -1;
    return success();
}

Error ranking_add(Ranking *ranking, const json_t *record)
{
    SCOPED_ARENA(arena);
    const char *text = json_text(&arena, record, JSON_COMPACT);
    Stream source = {.text = text, .length = strlen(text), .offset = -1};
    return *text ? ranking_add_visited(ranking, record, &source)
                 : failure("cannot write a record as JSON");
}

int ranking_count(Ranking *ranking, int task)
{
    RankedTask *entry = &ranking->tasks.items[task];
    if (entry->ranked < 0)
        entry->ranked = order_standings(entry->standings.items, entry->standings.count);
    return entry->ranked;
}

Standing *const *ranking_standings(Ranking *ranking, int task, int *count)
{
    ranking_count(ranking, task);
    *count = ranking->tasks.items[task].standings.count;
    return ranking->tasks.items[task].standings.items;
}

Error ranking_record(Ranking *ranking, int task, int place, json_t **record)
{
    *record = NULL;
    if (place >= ranking_count(ranking, task))
        return failure("task %s has no record in place %d", ranking->tasks.items[task].id,
                       place + 1);
    return spool_record(&ranking->spool, &ranking->tasks.items[task].standings.items[place]->text,
                        record);
}

Error ranking_write(Ranking *ranking, int task, int64_t most)
{
    for (int place = 0; place < ranking_count(ranking, task) && place < most; place++)
        TRY(spool_write(&ranking->spool, &ranking->tasks.items[task].standings.items[place]->text));
    return success();
}
