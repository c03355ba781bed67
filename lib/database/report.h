/* The tuning table, as text and as JSON. */
#pragma once

#include "database/progress.h"

/* When a task counts as done. A limit of 0 is none. */
typedef struct {
    int64_t early_stopping, max_errors;
    Strings done; /* starts of task ids */
} Stopping;

enum {
    COLUMN_TASK,
    COLUMN_ID,
    COLUMN_FLOP,
    COLUMN_WEIGHT,
    COLUMN_SPEED,
    COLUMN_LATENCY,
    COLUMN_WEIGHTED,
    COLUMN_TRIALS,
    COLUMN_DONE,
    COLUMN_FAILURES,
    REPORT_COLUMNS
};

typedef struct {
    const char *cells[REPORT_COLUMNS];
} ReportRow;

static inline bool is_number_column(int column)
{
    return column >= COLUMN_FLOP && column <= COLUMN_TRIALS;
}

/* The heading, a row for each task, and the total. */
ReportRow *report_rows(Arena *arena, const Progress *progress, const Stopping *stopping);
const char *report_table(Arena *arena, const Progress *progress, const Stopping *stopping);
json_t *report_json(const Progress *progress, const Stopping *stopping);

/* A line with the id of each task that has a time and is not done, the steepest gradient first. */
const char *report_next(Arena *arena, const Progress *progress, const Stopping *stopping);
