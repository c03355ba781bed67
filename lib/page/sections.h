/* The parts of the page. */
#pragma once

#include "lower/lower.h"
#include "page/markup.h"
#include "page/page.h"

/* Whether times of this kind were taken on hardware, here or by another tuner. */
static inline bool is_real_time(const char *kind)
{
    return same_text(kind, "measured") || same_text(kind, "imported");
}

Error add_rooflines(Text *html, const Progress *progress);
Error add_failures(Text *html, const History *history);

/* Best so far against time, and predicted against measured, with at most `points` trials each. */
Error add_search_figures(Text *html, const TaskProgress *task, const TaskHistory *history,
                         int points);

Error loops_of_record(Arena *arena, const json_t *record, Program **program);

/* The loops, steps and workload of `best`, or why they cannot be shown. */
void add_winner(Text *html, const json_t *best);
