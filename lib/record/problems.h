/* What is no candidate's fault fails the job, but the other records still get their turn. */
#pragma once

#include "base/options.h"

typedef struct {
    Error last; /* failed once there has been a problem */
} Problems;

/* Prints `problem` if it failed, unless it only repeats the last. */
void note_problem(const Command *command, Problems *problems, Error problem);
