/* Gathering a History as the records are read. */
#include "cost/profile.h"
#include "page/sections.h"
#include "record/skim.h"

#include <math.h>

/* An estimate costs a replay of the schedule, so a large database gets only some. */
enum { ESTIMATES_OF_A_TASK = 300, ESTIMATES_IN_ALL = 5000, MESSAGES_OF_A_CAUSE = 300 };

const char *const history_fields[] = {PROGRESS_FIELDS, "score", "error.message", NULL};

static double estimate_seconds(Arena *scratch, const Stream *stream)
{
    json_error_t problem;
    json_auto_t *record = record_parse(stream->text, stream->length, &problem);
    Program *program = NULL;
    if (!record || loops_of_record(scratch, record, &program).failed)
        return NAN;
    double seconds = profile_program(program)->seconds;
    return seconds > 0 ? seconds : NAN;
}

static void add_timing(Arena *scratch, History *history, TaskHistory *task, const json_t *record,
                       const Stream *stream)
{
    const char *schedule = record_text(record, "schedule", "id");
    const json_t *score = json_object_get(record, "score");
    TimedTrial timing = {
        .kind_number = kind_number(record_kind(record)),
        .seconds = record_number(record, "result", "seconds"),
        .at = parse_time(record_text(record, "result", "at"), NAN),
        .score = json_is_number(score) ? json_number_value(score) : NAN,
        .estimate = NAN,
        .schedule = schedule ? arena_text(history->arena, schedule) : NULL,
    };
    if (isnan(timing.score) && task->estimated < ESTIMATES_OF_A_TASK &&
        history->estimated < ESTIMATES_IN_ALL) {
        timing.estimate = estimate_seconds(scratch, stream);
        task->estimated++;
        history->estimated++;
    }
    PUSH(history->arena, task->timings, timing);
}

void history_add(Arena *scratch, History *history, const Progress *progress, const json_t *record,
                 const Stream *stream)
{
    while (history->tasks.count < progress->tasks.count)
        PUSH(history->arena, history->tasks, (TaskHistory){.failed_at = json_object()});
    int number = ranking_find(&progress->ranking, record_text(record, "task", "id"));
    TaskHistory *task = &history->tasks.items[number];
    if (record_failed(record)) {
        const char *kind = record_text(record, "error", "kind");
        const char *message = record_text(record, "error", "message");
        FailureCount *cause =
            count_failure(history->arena, &history->causes, kind ? kind : "unknown", "", INT32_MAX);
        if (cause && message)
            count_failure(history->arena, &cause->messages, message,
                          progress->tasks.items[number].name, MESSAGES_OF_A_CAUSE);
        json_object_set_new(task->failed_at, record_text(record, "schedule", "id"),
                            json_integer(task->timings.count));
    } else if (record_has_result(record) && !record_value(record, "result", "race")) {
        add_timing(scratch, history, task, record, stream);
    }
}

void history_free(History *history)
{
    for (int i = 0; i < history->tasks.count; i++)
        json_decref(history->tasks.items[i].failed_at);
}
