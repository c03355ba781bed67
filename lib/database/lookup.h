/* The record to use for each task, from several databases and programs: the first hit among the
 * preferred sources, else the fastest in the databases, else the first hit among the fallbacks. */
#pragma once

#include "record/stream.h"

typedef struct {
    Stream stream; /* the tasks */
    Strings preferred, databases, fallbacks;
    const char *kind; /* if set, results of other kinds are ignored */
    bool listing;     /* take the tasks from the sources, in place of the stream */
    bool misses;      /* write the tasks that have no answer, in place of the answers */
} Lookup;

/* Why these sources cannot be used so: a program has no times, and cannot be listed. */
Error check_sources(const Lookup *lookup);

/* Writes a record for each task. A task with no answer is explained on stderr, and fails the whole
 * once the others have had their turn. */
Error look_up(Arena *arena, const Command *command, Lookup *lookup);
