/* Several databases and programs as one, which gives the record to use for a task: the first hit
 * among the preferred sources, else the fastest in the databases, else the first hit among the
 * fallbacks. */
#pragma once

#include "record/stream.h"

typedef struct {
    Strings preferred, databases, fallbacks;
    const char *kind; /* if set, results of other kinds are ignored */
    bool listing;     /* merged_list will be called */
} MergedSources;

typedef struct Merged Merged;

/* Why these sources cannot be used so: a program has no times, and cannot be listed. */
Error merged_check(const MergedSources *sources);

/* Reads the files, and adds their damaged lines to *damaged. Even if it fails, end with
 * merged_free. */
Error merged_open(const Command *command, const MergedSources *sources, int64_t *damaged,
                  Merged **merged);
void merged_free(Merged *merged);

/* Equal for records of the same task. NULL if the record has no task.id. */
const char *task_key(Arena *arena, const json_t *record);

/* Sets `answer` to a new record with `lookup`, or to NULL for a miss. */
Error merged_answer(Merged *merged, Arena *arena, const json_t *question, json_t **answer);

/* What the files do hold of a task that missed, as the end of a sentence; or "". */
const char *merged_explain_miss(Merged *merged, Arena *arena, const json_t *question);

/* Visits a record of each task that a file has a hit for, once for each source. */
Error merged_list(Merged *merged, RecordVisitor *visit, void *context);

/* "znver3 with 2 threads" */
const char *describe_target(Arena *arena, const json_t *record);
