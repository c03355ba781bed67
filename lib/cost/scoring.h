/* Each task's candidates, in the order of a model's scores. */
#pragma once

#include "record/stream.h"

typedef struct Scoring Scoring;

typedef struct {
    const char *model; /* "analytic", "random" or a file */
    uint64_t seed;     /* for the random model, and to break ties */
    bool stages;       /* whether records get `stage_scores` */
} ScoringSettings;

/* What scoring_add needs of a record, for `Stream.only`. */
extern const char *const scoring_fields[];

/* Even if it fails, end with scoring_free. */
Error scoring_new(ScoringSettings settings, Scoring **scoring);
void scoring_free(Scoring *scoring);

/* For a visitor of read_records. A record that is no candidate is skipped as damaged; one whose
 * schedule is invalid is counted as failed, and the first such is reported. */
Error scoring_add(Scoring *scoring, Arena *arena, const Command *command, Stream *stream,
                  const json_t *record);

/* Writes the best `top` of each task, each schedule and artifact once. */
Error scoring_write(Scoring *scoring, const Command *command, int64_t top);
