/* The moves that a wild schedule is made of. Each is a few steps, kept or dropped together. */
#pragma once

#include "base/random.h"
#include "schedule/step.h"

typedef struct {
    Schedule *schedule; /* with its bounds inferred when a move begins */
    Random *random;
    Stage *stage; /* that the move is about: computed, needed and not inlined */
    int names;    /* made up so far */
    bool refused; /* a step of this move was, so the schedule is spoilt */
} Wild;

/* Applies the steps of a random move. */
void wild_move(Wild *wild);
/* One of those that only a GPU has. */
void wild_gpu_move(Wild *wild);
