#include "measure/samples.h"

#include "base/error.h"

#include <math.h>
#include <stdlib.h>

static int ascending(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

double lower_quartile(const Samples *samples)
{
    Samples sorted = *samples;
    qsort(sorted.seconds, (size_t)sorted.count, sizeof *sorted.seconds, ascending);
    return sorted.seconds[sorted.count / 4];
}

static double least_in_turn(const Samples *samples, int turn)
{
    int length = samples->count / samples->turns;
    double least = INFINITY;
    for (int i = turn * length; i < (turn + 1) * length; i++)
        least = fmin(least, samples->seconds[i]);
    return least;
}

double paired_ratio(const Samples *kernel, const Samples *other)
{
    int turns = kernel->turns < other->turns ? kernel->turns : other->turns;
    if (turns == 0)
        return lower_quartile(kernel) / lower_quartile(other);
    double ratios[MAX_SAMPLES];
    for (int turn = 0; turn < turns; turn++)
        ratios[turn] = least_in_turn(kernel, turn) / least_in_turn(other, turn);
    qsort(ratios, (size_t)turns, sizeof *ratios, ascending);
    return sqrt(ratios[(turns - 1) / 2] * ratios[turns / 2]);
}
