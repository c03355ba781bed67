/* Finds the data races of one emulated launch, in whatever order its threads happen to run. */
#pragma once

#include "base/arena.h"

#include <stdint.h>

typedef struct {
    Arena *arena;
    struct Touch *shared; /* for each byte */
    int64_t period;       /* counts barriers and blocks */
    uint32_t *writers;    /* of each byte of the one global buffer that a launch writes */
} Hazards;

typedef struct {
    int thread;
    bool wrote;
} Rival;

Hazards hazards_begin(Arena *arena, int64_t shared_bytes);
void hazards_pass_barrier(Hazards *hazards);

/* Notes an access, and returns whether another thread's since the last barrier conflicts with it.
 */
bool hazard_in_shared(Hazards *hazards, int64_t offset, int width, int thread, bool writes,
                      Rival *rival);

/* Notes a write to a buffer of `bytes`, and returns whether another thread has written there. */
bool hazard_in_global(Hazards *hazards, int64_t offset, int width, int64_t bytes, int64_t thread);
