/* Training examples from a database: each schedule's current time, or its failure. */
#pragma once

#include "cost/model.h"
#include "record/stream.h"

typedef struct {
    const Task *task;
    Id schedule;
    Rows rows;         /* without their stores */
    double throughput; /* the task's best time over this one's; 0 for a failure */
} Example;

/* Those of one task stand together. */
typedef LIST(Example) Examples;

typedef struct {
    Strings tasks;       /* prefixes of the ids wanted; none means all */
    const char *kind;    /* of the results to learn from */
    int64_t max_records; /* of each task, the newest */
} ExampleFilter;

/* Reads all of `stream`. Schedules that cannot be replayed are left out. */
Error read_examples(Arena *arena, const Command *command, Stream *stream, ExampleFilter selection,
                    Examples *examples);
