/* Fitting a model to examples, and judging it on others. */
#pragma once

#include "cost/examples.h"

/* Moves `share` of each task's examples, chosen by the seed, to `held`. */
void hold_out(Arena *arena, double share, uint64_t seed, Examples *examples, Examples *held);

/* There must be an example. Even if it fails, end with model_free. */
Error train_model(Arena *arena, const Examples *examples, int64_t rounds, Model *model);

typedef struct {
    int tasks;
    double error; /* pack-sum RMSE */
    double peak;  /* average peak score */
} Quality;

Error judge_model(Arena *arena, const Model *model, const Examples *examples, int64_t peak_count,
                  Quality *quality);
