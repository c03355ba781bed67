/* What a database knows of a tuning's tasks. Every round reads a task's history many times, so of a
 * long one it gets only the records that can matter to it, and the ids of the rest. */
#pragma once

#include "base/text.h"
#include "database/query.h"

typedef struct {
    const char *id;
    Text history; /* the best and the newest records, in the database's order */
    Text older;   /* the ids of the others, as lines that --unseen can read */
} Recalled;

/* Reads the query's files once, for all the tasks. Sets `count` to how many records they have. */
Error recall_tasks(Arena *arena, Query *query, Recalled *tasks, int task_count, int64_t *count);
