/* How far each task's tuning has come, and what another round of it is worth. */
#pragma once

#include "database/ranking.h"

typedef struct {
    int kind_number;
    bool failed;
    double seconds;
} Trial;

typedef LIST(struct FailureCount) FailureCounts;

/* How often an `error.kind` was met, or one of its messages in one task. */
typedef struct FailureCount {
    const char *text, *task;
    int64_t count;
    FailureCounts messages; /* of a kind, for the report's page */
} FailureCount;

/* Counts one more. Returns NULL instead if the pair is new, and there are `most` already. */
FailureCount *count_failure(Arena *arena, FailureCounts *counts, const char *text, const char *task,
                            int most);

typedef struct {
    /* As the task's last record has them. */
    const char *id, *name, *family;
    double flops, weight;
    LIST(Trial) attempts;   /* built or run, of any kind, in the input's order */
    FailureCounts failures; /* rejections too */
    /* Set by progress_finish. */
    json_t *best;     /* NULL if no time stands */
    const char *kind; /* the best's `result.kind` */
    int kind_number;  /* of its record_kind, the only one counted below */
    double seconds;
    int64_t trials, trials_since_gain, errors_in_a_row;
    double recent_gain; /* seconds gained in a round, lately */
} TaskProgress;

/* Start with `Progress progress = {.arena = arena}`. */
typedef struct {
    Arena *arena;
    Ranking ranking;
    LIST(TaskProgress) tasks; /* numbered as in the ranking */
    /* Totals, set by progress_finish. */
    double weighted_seconds;
    int64_t trials;
    int untimed;
} Progress;

#define PROGRESS_FIELDS                                                                            \
    RANKING_FIELDS, "task.flops", "task.weight", "task.workload.family", "error.stage"

/* For a visitor of read_records, whose `stream->only` may be progress_fields. The record must have
 * passed ranking_check. */
extern const char *const progress_fields[];
Error progress_add(Progress *progress, const json_t *record, const Stream *stream);
Error progress_finish(Progress *progress);
void progress_free(Progress *progress);

/* The weighted seconds that another round may gain, for a finished task that has a best. */
double progress_gradient(const Progress *progress, const TaskProgress *task);

/* The tasks' numbers from the highest measure to the lowest, with ties in their order. A task
 * without a best measures 0. */
typedef double TaskMeasure(const Progress *progress, const TaskProgress *task);
const int *tasks_by(Arena *arena, const Progress *progress, TaskMeasure *measure);
