/* Greedy decoding on token ids, with the cache in the plan. docs/decoders.md shows how to compile a
 * model for it. Add -DPOSITIONS if the model takes position_ids.
 *
 *     cc -O2 generate.c -Iout out/libmodel.a -lgomp -lm -o generate
 *     echo 504 3575 282 4649 314 | ./generate out/model.weights 32
 */
#include "model.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifndef VOCABULARY
#define VOCABULARY 49152 /* the last extent of the logits */
#endif
#ifndef CHUNK
#define CHUNK 128 /* the bound of a call's length */
#endif

static int64_t tokens[model_MOST_ROWS + 1], mask[model_MOST_ROWS], positions[model_MOST_ROWS];
static float logits[CHUNK][VOCABULARY];

static double seconds(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + ((double)now.tv_nsec / 1e9);
}

/* Feeds the tokens that the plan has not seen, up to `end`. Returns the likeliest next one. */
static int64_t feed(model_plan *plan, int64_t end)
{
    int64_t length = 0;
    for (int64_t first = model_length(plan); first < end; first += length) {
        length = end - first < CHUNK ? end - first : CHUNK;
#ifdef POSITIONS
        int status = model_run(plan, length, tokens + first, mask, positions + first, *logits);
#else
        int status = model_run(plan, length, tokens + first, mask, *logits);
#endif
        if (status != model_OK) {
            fprintf(stderr, "%s\n",
                    status == model_BAD_SIZE ? "the cache is full" : "a token is out of range");
            exit(1);
        }
    }
    const float *last = logits[length - 1];
    int64_t best = 0;
    float highest = last[0];
    for (int64_t i = 1; i < VOCABULARY; i++) {
        if (last[i] > highest) {
            highest = last[i];
            best = i;
        }
    }
    return best;
}

int main(int argc, char **argv)
{
    int64_t wanted = argc == 3 ? strtoll(argv[2], NULL, 10) : 0;
    int64_t given = 0;
    for (char word[32]; wanted > 0 && given <= model_MOST_ROWS && scanf("%31s", word) == 1;) {
        char *end = NULL;
        tokens[given++] = strtoll(word, &end, 10);
        wanted = *end ? 0 : wanted;
    }
    if (wanted <= 0 || given == 0 || wanted > model_MOST_ROWS + 1 - given) {
        fprintf(stderr,
                "usage: generate WEIGHTS COUNT <IDS, with up to %" PRId64 " tokens in all\n",
                model_MOST_ROWS + 1);
        return 2;
    }
    model_plan *plan = model_create(argv[1]);
    if (!plan) {
        fprintf(stderr, "cannot make a plan from %s\n", argv[1]);
        return 1;
    }
    for (int64_t i = 0; i < model_MOST_ROWS; i++) {
        mask[i] = 1;
        positions[i] = i;
    }
    double start = seconds();
    double prompted = 0;
    for (int64_t end = given; end < given + wanted; end++) {
        tokens[end] = feed(plan, end);
        prompted = end == given ? seconds() : prompted;
        printf("%" PRId64 "\n", tokens[end]);
    }
    fprintf(stderr, "the prompt took %.1f ms, and each token after it %.3f ms\n",
            (prompted - start) * 1e3,
            wanted > 1 ? (seconds() - prompted) * 1e3 / (double)(wanted - 1) : 0);
    model_destroy(plan);
    return 0;
}
