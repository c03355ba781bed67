/* The report as one self-contained page of HTML. */
#pragma once

#include "database/report.h"

/* A History has what the page needs of each record, beside what the tuning table keeps. */
typedef struct {
    int kind_number;
    double seconds;
    double at;            /* Unix time, or NAN */
    double score;         /* what a cost model said before it was timed, or NAN */
    double estimate;      /* seconds by the analytic model, or NAN */
    const char *schedule; /* its id, or NULL */
} TimedTrial;

typedef struct {
    LIST(TimedTrial) timings; /* races left out */
    json_t *failed_at;        /* by schedule id, how many timings came before its last failure */
    int estimated;
} TaskHistory;

/* Start with `History history = {.arena = arena}`. Tasks are numbered as in the Progress. */
typedef struct {
    Arena *arena;
    LIST(TaskHistory) tasks;
    FailureCounts causes;
    int estimated;
} History;

/* progress_fields, and those that history_add reads. */
extern const char *const history_fields[];

/* For a visitor of read_records, after progress_add. `scratch` is the visitor's arena. */
void history_add(Arena *scratch, History *history, const Progress *progress, const json_t *record,
                 const Stream *stream);
void history_free(History *history);

/* `progress` must be finished. */
Error write_page(Arena *arena, const char *path, const Progress *progress, const History *history,
                 const Stopping *stopping);
