/* The orders in which a search takes its scored candidates. */
#pragma once

#include "record/stream.h"

typedef struct {
    const char *line;
    const char *sketch; /* the comment that opens its template, or "" */
    double score;
    double key; /* the least comes first, and of equals the one that was read first */
    int order;
} PoolEntry;

typedef LIST(PoolEntry) Pool;

/* Adds the records of the files, or of stdin if there are none. */
Error pool_read(Arena *arena, const Command *command, Strings files, Pool *pool);

/* Best first. Schedules that score exactly alike are often the same code, so each repeat of a
 * score is marked down, as is a score that a `familiar` record has. */
void pool_order_by_score(Pool *pool, const Pool *familiar);

/* Reorders a pool that is best first, so that each sketch's share of all the trials, those in
 * `history` included, tends to the square of its score. */
void pool_spread(Pool *pool, const Pool *history);

/* Keeps the first `count`, and then the first of each of the next three sketches. */
void pool_keep_leaders(Pool *pool, int64_t count);
