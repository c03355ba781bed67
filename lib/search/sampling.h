/* The work of `kiln sample`: candidates from each task's sketches, or from a user's template. */
#pragma once

#include "database/seen.h"
#include "record/stream.h"

/* The command's options. `index` is -1 if it is not given, and `path` is the template's. */
typedef struct {
    Stream stream;
    int64_t wanted, seed, index;
    const char *path, *layout, *like;
    bool all, count, sketches, wild;
    /* Set by sample_tasks. */
    bool fell_short; /* some task got no legal candidate */
    const Command *command;
    char *template;
    json_t *precedents; /* the records of --like */
    Seen tasks;
} Sampling;

Error sample_tasks(Arena *arena, const Command *command, Sampling *job);
