/* The work of `kiln train`: fitting a model to examples, and judging it on others. */
#pragma once

#include "cost/examples.h"

typedef struct {
    Stream stream;
    ExampleFilter selection;
    const char *output;
    double share; /* of each task's examples, that is held out */
    int64_t seed, rounds, peak_count;
} Training;

/* Writes the model to `output`, and its accuracy to stderr. */
Error train_on_records(Arena *arena, const Command *command, Training *job);
