/* Independent pieces of work, shared among copies of this process. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

typedef bool Piece(int index, void *context);

/* Calls `piece` for each index below `count`, in this process and up to `jobs` - 1 children, and
 * sets `results` to what it returned, or to false if its child died. */
Error share_among_processes(int64_t jobs, int count, Piece *piece, void *context, bool *results);

/* `if_it_dies` may be set at any time, to say what the job is doing. */
typedef Error IsolatedJob(void *context, Error *if_it_dies);

/* Runs the job in a child, so that a crash there is only an error. */
Error run_isolated(IsolatedJob *job, void *context);
