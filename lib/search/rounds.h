/* The steps of `kiln round`. A tuning's folder carries it from one step to the next, and each
 * prints NAME=VALUE lines for a shell. docs/own-search.md lists the steps, names and files. */
#pragma once

#include "base/options.h"
#include "search/tuning.h"

typedef struct {
    Arena *arena;
    const Command *command;
    const char *folder;
    Strings files;
    TuningBudget budget;
    const char *kind;
    int64_t now, since, top, task, searching,
        building;   /* the time, and the options of these names */
    Tuning *tuning; /* the file `state`, which is mapped, so that every change is kept */
} Rounds;

/* Returns the command's exit status. */
int run_round_step(Rounds *job, const char *name);
