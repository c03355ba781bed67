/* How everything in the benchmark is timed. contest.py does the same, and so does TVM's timer. */
#pragma once

typedef struct {
    void (*function)(void *state);
    void *state;
} Call;

/* Seconds for one call: the median of short batches, after a warm-up. */
double time_call(Call call);
