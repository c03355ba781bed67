#include "page/history.h"

#include "base/text.h"
#include "cost/profile.h"
#include "page/loops.h"
#include "record/skim.h"

#include <math.h>

/* An estimate costs a replay of the schedule, so a large database gets only some. */
enum { ESTIMATES_OF_A_TASK = 300, ESTIMATES_IN_ALL = 5000, MESSAGES_OF_A_CAUSE = 300 };

const char *const *history_fields(Arena *arena)
{
    Strings fields = {0};
    for (const char *const *field = progress_fields; *field; field++)
        PUSH(arena, fields, *field);
    PUSH(arena, fields, "score");
    PUSH(arena, fields, "error.message");
    PUSH(arena, fields, NULL);
    return fields.items;
}

static const char *copy_text(Arena *arena, const char *text)
{
    return arena_string(arena, text, strlen(text));
}

static double estimate_seconds(Arena *scratch, const Stream *stream)
{
    json_error_t problem;
    json_t *record = record_parse(stream->text, stream->length, &problem);
    Program *program = NULL;
    double seconds = NAN;
    if (record && !loops_of_record(scratch, record, &program).failed)
        seconds = profile_program(program)->seconds;
    json_decref(record);
    return seconds > 0 ? seconds : NAN;
}

static int latest_timing(const TaskHistory *task, const char *schedule)
{
    const json_t *place = schedule ? json_object_get(task->latest, schedule) : NULL;
    return place ? (int)json_integer_value(place) : -1;
}

static void add_timing(Arena *scratch, History *history, TaskHistory *task, const json_t *record,
                       const Stream *stream)
{
    const char *schedule = record_text(record, "schedule", "id");
    const char *kind = record_text(record, "result", "kind");
    const json_t *score = json_object_get(record, "score");
    TimedTrial timing = {
        .kind = copy_text(history->arena, kind ? kind : "measured"),
        .seconds = json_number_value(json_object_get(json_object_get(record, "result"), "seconds")),
        .at = parse_time(record_text(record, "result", "at"), NAN),
        .score = json_is_number(score) ? json_number_value(score) : NAN,
        .estimate = NAN,
        .earlier = latest_timing(task, schedule),
    };
    if (isnan(timing.score) && task->estimated < ESTIMATES_OF_A_TASK &&
        history->estimated < ESTIMATES_IN_ALL) {
        timing.estimate = estimate_seconds(scratch, stream);
        task->estimated++;
        history->estimated++;
    }
    if (schedule)
        json_object_set_new(task->latest, schedule, json_integer(task->timings.count));
    PUSH(history->arena, task->timings, timing);
}

static void withdraw(TaskHistory *task, const char *schedule)
{
    int place = latest_timing(task, schedule);
    for (; place >= 0 && !task->timings.items[place].is_withdrawn;
         place = task->timings.items[place].earlier)
        task->timings.items[place].is_withdrawn = true;
}

/* Returns NULL if the text is new, and there are `most` already. */
static FailureCount *count_failure(Arena *arena, FailureCounts *counts, const char *text,
                                   const char *task, int most)
{
    int place = 0;
    while (place < counts->count && !(same_text(counts->items[place].text, text) &&
                                      same_text(counts->items[place].task, task)))
        place++;
    if (place == most)
        return NULL;
    if (place == counts->count)
        PUSH(arena, *counts, (FailureCount){copy_text(arena, text), .task = task});
    counts->items[place].count++;
    return &counts->items[place];
}

static void add_failure(History *history, const char *task_name, const json_t *record)
{
    const char *kind = record_text(record, "error", "kind");
    const char *text = record_text(record, "error", "message");
    FailureCount *cause =
        count_failure(history->arena, &history->causes, kind ? kind : "unknown", "", INT32_MAX);
    if (cause && text)
        count_failure(history->arena, &cause->messages, text, task_name, MESSAGES_OF_A_CAUSE);
}

void history_add(Arena *scratch, History *history, const Progress *progress, const json_t *record,
                 const Stream *stream)
{
    while (history->tasks.count < progress->tasks.count)
        PUSH(history->arena, history->tasks, (TaskHistory){.latest = json_object()});
    int number = ranking_find(progress->ranking, record_text(record, "task", "id"));
    TaskHistory *task = &history->tasks.items[number];
    if (record_failed(record)) {
        add_failure(history, progress->tasks.items[number].name, record);
        withdraw(task, record_text(record, "schedule", "id"));
    } else if (record_has_result(record) &&
               !json_object_get(json_object_get(record, "result"), "race")) {
        add_timing(scratch, history, task, record, stream);
    }
}

void history_free(History *history)
{
    for (int i = 0; i < history->tasks.count; i++)
        json_decref(history->tasks.items[i].latest);
}
