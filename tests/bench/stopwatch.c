#include "stopwatch.h"

#include <stdint.h>
#include <stdlib.h>
#include <time.h>

enum { BATCH_COUNT = 31 };
static const double batch_seconds = 0.004;
static const double warm_up_seconds = 0.1;

static double time_batch(Call call, int64_t size)
{
    struct timespec from, to;
    clock_gettime(CLOCK_MONOTONIC, &from);
    for (int64_t done = 0; done < size; done++)
        call.function(call.state);
    clock_gettime(CLOCK_MONOTONIC, &to);
    return (double)(to.tv_sec - from.tv_sec) + (double)(to.tv_nsec - from.tv_nsec) / 1e9;
}

/* Returns a batch size that takes long enough. The first call is left out, since that is when
 * libraries start their threads. */
static int64_t warm_up(Call call)
{
    call.function(call.state);
    int64_t size = 1;
    double spent = 0;
    while (spent < warm_up_seconds) {
        double seconds = time_batch(call, size);
        if (seconds < batch_seconds)
            size *= 2;
        spent += seconds;
    }
    return size;
}

static int compare_seconds(const void *left, const void *right)
{
    double difference = *(const double *)left - *(const double *)right;
    return difference < 0 ? -1 : difference > 0;
}

double time_call(Call call)
{
    int64_t size = warm_up(call);
    double seconds[BATCH_COUNT];
    for (int batch = 0; batch < BATCH_COUNT; batch++)
        seconds[batch] = time_batch(call, size);
    qsort(seconds, BATCH_COUNT, sizeof *seconds, compare_seconds);
    return seconds[BATCH_COUNT / 2] / (double)size;
}
