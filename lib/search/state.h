/* A tuning's folder, which carries it from one command to the next. docs/own-search.md lists the
 * files. One of them is the Tuning itself, which is mapped, so that every change is kept. */
#pragma once

#include "base/options.h"
#include "search/tuning.h"

typedef struct {
    Arena *arena;
    const Command *command;
    const char *folder;
    Tuning *tuning; /* set by state_create or state_open */
} TuningState;

/* For the tasks in FOLDER/0, FOLDER/1 and so on. */
Error state_create(TuningState *state, TuningBudget budget, int64_t started);
Error state_open(TuningState *state);

/* The path of one of a task's files, or with WHOLE_TUNING of one that the tasks share. */
enum { WHOLE_TUNING = -1 };
const char *state_file(const TuningState *state, int task, const char *name);
int64_t state_lines(const TuningState *state, int task, const char *name);
/* `mode` is fopen's. */
Error state_write(const TuningState *state, int task, const char *name, const char *mode,
                  const char *text);

/* Brings the task's account and its file `best` up to date with its history. `speed` is like
 * "912 us (294 GFLOP/s)", or empty if it has no kernel. */
Error review_task(const TuningState *state, int task, const char **speed);

/* Sets every task's gradient, which depends on the histories of all. */
Error review_gradients(const TuningState *state);

/* Proposes the first `most` untried candidates of the files, as far as the batch has room. */
Error propose_untried(const TuningState *state, Strings files, int64_t most);
