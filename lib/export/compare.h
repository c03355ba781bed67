/* What `compare` knows of each task in two databases, and how it judges and prints that. */
#pragma once

#include "export/choose.h"

enum { OLDER, NEWER, SIDES };

typedef struct {
    const Task *task;
    const Choice *choices[SIDES]; /* NULL where a database has no candidate of the task */
    double seconds[SIDES];        /* 0 if it was not timed */
    Error faults[SIDES];          /* why a kernel is no good */
    Error problem;                /* what kept it from being raced, though it can run here */
    Error foreign;                /* why it cannot run here */
    bool same_code;
} Pair;

typedef LIST(Pair) Pairs;

typedef enum { PAIR_PASSED, PAIR_NOT_COMPARED, PAIR_FAILED } PairOutcome;

/* One for each task.id, in the order of their first records. */
Pairs pair_choices(Arena *arena, const Choices choices[SIDES]);

/* `allowed` is the slowdown that passes: 0.03 for 3%. */
bool pair_is_slower(const Pair *pair, double allowed);
PairOutcome pair_outcome(const Pair *pair, double allowed);

const char *pairs_table(Arena *arena, const Pairs *pairs, double allowed);
