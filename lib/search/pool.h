/* The work of `kiln pool`: the orders in which a search takes its scored candidates. */
#pragma once

#include "record/stream.h"

/* The command's options. `history` is --spread's, and `leaders` is -1 if it is not given. */
typedef struct {
    Stream stream;
    Strings familiar, history, having;
    int64_t leaders;
    const char *output;
} Pooling;

Error pool_records(Arena *arena, const Command *command, Pooling *job);
