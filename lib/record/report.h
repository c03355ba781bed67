/* The tuning table, as text and as JSON. */
#pragma once

#include "record/progress.h"

/* When a task counts as done. A limit of 0 is none. */
typedef struct {
    int64_t early_stopping, max_errors;
    Strings done; /* starts of task ids */
} Stopping;

const char *report_table(Arena *arena, const Progress *progress, const Stopping *stopping);
json_t *report_json(const Progress *progress, const Stopping *stopping);

/* A line with the id of each task that has a time and is not done, the steepest gradient first. */
const char *report_next(Arena *arena, const Progress *progress, const Stopping *stopping);

bool starts_with_any(const char *id, const Strings *starts);
