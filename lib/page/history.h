/* What the report's page needs of each record, beside what the tuning table keeps. */
#pragma once

#include "database/progress.h"

typedef struct {
    const char *kind;
    double seconds;
    double at;         /* Unix time, or NAN */
    double score;      /* what a cost model said before it was timed, or NAN */
    double estimate;   /* seconds by the analytic model, or NAN */
    bool is_withdrawn; /* its schedule failed later */
    int earlier;       /* the timing before it of the same schedule, or -1 */
} TimedTrial;

typedef struct {
    LIST(TimedTrial) timings; /* races left out */
    json_t *latest;           /* the place of the last timing, by schedule id */
    int estimated;
} TaskHistory;

typedef LIST(struct FailureCount) FailureCounts;

/* How often an `error.kind` was met, or one of its messages in one task. */
typedef struct FailureCount {
    const char *text, *task;
    int64_t count;
    FailureCounts messages; /* of a kind: the first few hundred that differ */
} FailureCount;

/* Start with `History history = {.arena = arena}`. Tasks are numbered as in the Progress. */
typedef struct {
    Arena *arena;
    LIST(TaskHistory) tasks;
    FailureCounts causes;
    int estimated;
} History;

/* progress_fields, and those that history_add reads. */
const char *const *history_fields(Arena *arena);

/* For a visitor of read_records, after progress_add. `scratch` is the visitor's arena. */
void history_add(Arena *scratch, History *history, const Progress *progress, const json_t *record,
                 const Stream *stream);
void history_free(History *history);
