/* A kernel's times, and what to make of them on a machine whose speed drifts. */
#pragma once

enum { MAX_SAMPLES = 64 };

typedef struct {
    int count;
    int turns;                   /* in which they were taken, as many in each */
    double seconds[MAX_SAMPLES]; /* a call; with sizes, the geometric mean over the timed scenes */
} Samples;

/* Noise only ever adds time, but the very least is partly luck. */
double lower_quartile(const Samples *samples);

/* How many times as long one kernel takes as another with which it took turns. It is the median
 * over the turns, so a stall or a change of speed in one of three does not move it. */
double paired_ratio(const Samples *kernel, const Samples *other);
