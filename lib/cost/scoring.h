/* The work of `kiln rank --model`: each task's candidates, in the order of a model's scores. */
#pragma once

#include "database/query.h"

typedef struct {
    const char *model; /* "random", or as for model_read */
    uint64_t seed;     /* for the random model, and to break ties */
    bool stages;       /* whether records get `stage_scores` */
} ScoringSettings;

/* Writes the best `top` of each task, each schedule and artifact once. A record that is no
 * candidate is skipped as damaged; one whose schedule is invalid is counted as failed. */
Error rank_by_model(Query *query, ScoringSettings settings, int64_t top);
