/* Writes candidates for one task, each schedule once. */
#pragma once

#include "base/random.h"
#include "record/candidate.h"

typedef struct {
    const Task *task;
    json_t *base; /* the record whose other fields the candidates keep */
    json_t *seen; /* the ids of its schedules so far, as the keys of an object */
    Random random;
    int64_t written;
    int64_t invalid; /* points whose steps were refused */
    Error refusal;   /* of the first of those */
    bool exhaustive; /* write every point, repeated or refused, so that line I is point I */
    bool trusting;   /* the steps are known to be legal, so they are not replayed */
} Batch;

/* Writes the candidate if it is new and its steps are legal. An error is a failure to write. */
Error batch_offer(Batch *batch, Arena *arena, const Origin *origin);
Error batch_offer_steps(Batch *batch, Arena *arena, const Origin *origin, const Strings *steps);

/* Keeps a point from being written. */
void batch_exclude(Batch *batch, Arena *arena, const Origin *origin);

/* Offers what `draw` gives until `wanted` are written, or draws seem to bring nothing new. */
typedef Error Drawer(Batch *batch, Arena *arena, void *context);
Error batch_fill(Batch *batch, int64_t wanted, Drawer *draw, void *context);
