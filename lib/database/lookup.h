/* Answering a stream of tasks from merged sources. */
#pragma once

#include "database/merged.h"

typedef struct {
    Stream stream; /* the tasks, unless the sources are listed */
    MergedSources sources;
    bool misses; /* write the tasks that have no answer, in place of the answers */
} Lookup;

/* Writes a record for each task. A task with no answer is explained on stderr, and fails the whole
 * once the others have had their turn. */
Error look_up(const Command *command, Lookup *lookup);
