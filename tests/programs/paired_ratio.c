/* usage: paired_ratio TURNS "TIME..." "TIME..." */
#include "measure/samples.h"

#include <stdio.h>
#include <stdlib.h>

static Samples read_samples(const char *turns, const char *text)
{
    Samples samples = {.turns = (int)strtol(turns, NULL, 10)};
    for (char *end = NULL; *text && samples.count < MAX_SAMPLES; text = end)
        samples.seconds[samples.count++] = strtod(text, &end);
    return samples;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    Samples kernel = read_samples(argv[1], argv[2]);
    Samples other = read_samples(argv[1], argv[3]);
    printf("%.3f\n", paired_ratio(&kernel, &other));
    return 0;
}
