/* Timing kernels against one another, since a machine's speed drifts from second to second. */
#pragma once

#include "measure/child.h"

/* Times the yardstick's time, for a kernel to take its place. Each change builds one measurement's
 * luck into the scale, so it must be worth it. */
#define MUCH_BETTER 0.8

/* The known kernel that fixes the scale of one task's times. Zeroed until there is one. */
typedef struct {
    const char *path;   /* NULL if it cannot be run */
    double seconds;     /* its time, by definition */
    double best;        /* the least time given to any kernel */
    double slowdown;    /* the time that it last took, over `seconds` */
    double slowdown_at; /* when that was, by seconds_now; 0 for never */
} Yardstick;

typedef struct {
    Verdict verdict;
    double seconds;
    Samples samples;
} Timing;

/* Checks a library, and if it passes, times it on the yardstick's scale. It may become the
 * yardstick, so `path` is then copied to `arena`. */
Error time_candidate(Arena *arena, const Bench *bench, const char *path, Yardstick *yardstick,
                     Timing *timing);

/* Checks up to MAX_RUNNERS libraries, and times those that pass in turns until about `end`, by
 * seconds_now. The times are absolute. */
Error time_race(const Bench *bench, const char *const *paths, int count, double end,
                Timing *timings);
