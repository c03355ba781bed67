/* The parts of the page that have figures. */
#pragma once

#include "base/text.h"
#include "page/history.h"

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
