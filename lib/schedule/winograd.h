/* Winograd's minimal filtering, as a rewrite of a stage into five kinds of ordinary ones. */
#pragma once

#include "schedule/schedule.h"

enum { MAX_WINDOWS = 3, MOST_POINTS = 6 };

/* A sum of data x filter in which some axes slide: data is read at `slides` + `taps`, and the
 * filter at `taps` alone. */
typedef struct {
    const Value *data, *filter;
    int count;
    int slides[MAX_WINDOWS], taps[MAX_WINDOWS]; /* axes of the stage */
} Windows;

/* Fails, saying why, unless the stage is such a sum. */
Error find_windows(const Schedule *schedule, const Stage *stage, Windows *windows);

/* Whether it reads, however indirectly, a `min` or `max` of floats whose range may be empty. That
 * is infinite even on finite inputs, so no search offers the method. */
bool may_read_infinity(const Schedule *schedule, const Stage *stage);
