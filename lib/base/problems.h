/* What is no candidate's fault fails the job, but the other records still get their turn. */
#pragma once

#include "base/options.h"

typedef struct {
    Error last; /* failed once there has been a problem */
} Problems;

/* Prints `problem` if it failed, unless it only repeats the last.
 *
 * A search sets $KILN_SKIPPED to a path. A candidate's lack of memory then fails nothing, and is
 * printed only by the stage that is first to make a folder there. */
void note_problem(const Command *command, Problems *problems, Error problem);

/* Whether the problem noted last was such a one. */
bool problem_was_skipped(void);
