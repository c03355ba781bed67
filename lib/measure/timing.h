/* Timing kernels against one another, since a machine's speed drifts from second to second. */
#pragma once

#include "measure/kernel.h"

/* Times the control's time, for a kernel to take its place. Each change builds one measurement's
 * luck into the scale, so it must be worth it. */
#define MUCH_BETTER 0.8

/* What is evicted from the caches before each timed call. */
typedef enum { COLD_NOTHING, COLD_CONSTANTS, COLD_EVERYTHING } Coldness;

/* How the user wants kernels timed. Zeroed, it adapts to each candidate. */
typedef struct {
    int64_t repeats;  /* samples of every candidate, however slow; at most MAX_SAMPLES */
    double min_time;  /* the least that a sample lasts */
    double cool_down; /* seconds of rest before each candidate, and before each turn of a race */
    double cut_off;   /* times the best, at which a call is stopped; 0 for never */
    Coldness cold;
} Method;

/* The control: a known kernel, timed in turns with the candidates, that fixes the scale of one
 * task's times. Zeroed until there is one. */
typedef struct {
    const char *path;   /* NULL if it cannot be run */
    double seconds;     /* its time, by definition */
    double best;        /* the least time given to any kernel */
    double slowdown;    /* the time that it last took, over `seconds` */
    double slowdown_at; /* when that was, by seconds_now; 0 for never */
    /* `seconds` may be another machine's. Then the slowdown is bounded by the least seen here. */
    bool foreign;
    double least_slowdown;
    /* The least of any candidate's. Where the inputs fit in a cache they are far above `best`, so
     * they are what another's checking calls are held against. */
    CheckingCalls checking;
} Control;

typedef struct {
    Verdict verdict;
    double seconds;
    Samples samples;
    double slowdown; /* what the clock's times were divided by */
    Coldness cold;
} Timing;

/* Checks a library, and if it passes, times it on the control's scale. It may become the
 * control, so `path` is then copied to `arena`. */
Error time_candidate(Arena *arena, const Bench *bench, const Method *method, const char *path,
                     Control *control, Timing *timing);

/* Checks up to MAX_RUNNERS libraries, and times those that pass in turns until about `end`, by
 * seconds_now. The times are absolute. */
Error time_race(const Bench *bench, const Method *method, const char *const *paths, int count,
                double end, Timing *timings);

/* flush.c: evicts data from the caches of every core, or everything from a GPU's L2. */
Error make_cold(const LoadedKernel *kernel, int scene, Coldness cold);
