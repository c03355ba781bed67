/* A record's loops, and the part of the page that shows a winner's. */
#pragma once

#include "base/text.h"
#include "lower/lower.h"

Error loops_of_record(Arena *arena, const json_t *record, Program **program);

/* The loops, steps and workload of `best`, or why they cannot be shown. */
void add_winner(Text *html, const json_t *best);
