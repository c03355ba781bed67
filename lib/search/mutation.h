/* Mutators change knobs and replay the template, so a child is legal or is dropped unbuilt. */
#pragma once

#include "record/stream.h"

typedef struct {
    Stream stream;
    int64_t wanted; /* for each task; -1 for the default */
    int64_t seed;
    const char *only; /* one mutator, or NULL */
    bool neighbours;  /* change one knob at a time, in order */
} Mutating;

/* Writes children of the stream's candidates, more often of the earlier ones. */
Error mutate_records(Arena *arena, const Command *command, Mutating *job);

bool is_mutator(const char *name);
void print_mutators(void);
