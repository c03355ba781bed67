/* Independent pieces of work, shared among copies of this process. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

typedef bool Piece(int index, void *context);

/* Calls `piece` for each index below `count`, in this process and up to `jobs` - 1 children, and
 * sets `results` to what it returned, or to false if its child died. */
Error share_among_processes(int64_t jobs, int count, Piece *piece, void *context, bool *results);
