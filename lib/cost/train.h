/* The work of `kiln train`: fitting a model to examples, and judging it on others. */
#pragma once

#include "cost/model.h"
#include "record/stream.h"

typedef struct {
    Stream stream;
    Strings tasks;       /* prefixes of the ids wanted; none means all */
    const char *kind;    /* of the results to learn from */
    int64_t max_records; /* of each task, the newest */
    const char *start;   /* the model that it corrects, as for model_read */
    bool relative;       /* it uses only such features */
    const char *output;
    double share; /* of each task's examples, that is held out */
    int64_t seed, rounds, peak_count;
} Training;

typedef struct {
    Id task, schedule;
    Rows rows;         /* without their stores */
    double throughput; /* the task's best time over this one's; 0 for a failure */
    double weight;     /* in the fit, which changes it */
} Example;

/* Those of one task stand together. */
typedef LIST(Example) Examples;

/* Reads all of the stream. Schedules that cannot be replayed are left out. */
Error read_examples(Arena *arena, const Command *command, Training *job, Examples *examples);

/* Writes the model to `output`, and its accuracy to stderr. */
Error train_on_records(Arena *arena, const Command *command, Training *job);
