/* Finds the data races of one emulated launch, in whatever order its threads happen to run. */
#pragma once

#include "base/arena.h"

#include <stdint.h>

typedef struct {
    Arena *arena;
    struct Touch *shared; /* of each element, at its first byte */
    int64_t period;       /* counts barriers and blocks */
    uint32_t *writers;    /* of each element of the one global buffer that a launch writes */
} Hazards;

typedef struct {
    int thread;
    bool wrote;
} Rival;

Hazards hazards_begin(Arena *arena, int64_t shared_bytes);
void hazards_pass_barrier(Hazards *hazards);

/* Notes an access to the element at byte `offset`, and returns whether another thread's since the
 * last barrier conflicts with it. */
bool hazard_in_shared(Hazards *hazards, int64_t offset, int thread, bool writes, Rival *rival);

/* Notes a write to one of a buffer's `elements`, and returns whether another thread made one. */
bool hazard_in_global(Hazards *hazards, int64_t element, int64_t elements, int64_t thread);
