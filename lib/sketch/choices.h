/* The values that a rule offers for a knob. Both kinds are empty when zeroed. */
#pragma once

#include "base/arena.h"

#include <stdint.h>

/* Each once, ascending. */
typedef struct {
    int count;
    int64_t values[32];
} Numbers;

#define NUMBERS(...) ((Numbers){COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

/* Adds the nearest number from 1 to `limit`. */
void add_number(Numbers *numbers, int64_t value, int64_t limit);

/* `first`, twice that and so on up to `last`, each added as by add_number. */
Numbers doublings(int64_t first, int64_t last, int64_t limit);

/* Values of one or more words, each once, in the order in which they were added. */
typedef Strings KnobChoices;

#define KEYWORDS(...)                                                                              \
    ((KnobChoices){(const char *[]){__VA_ARGS__}, COUNT(((const char *[]){__VA_ARGS__})), 0})

void add_keyword(Arena *arena, KnobChoices *choices, const char *keyword);

/* Numbers that only make sense together, such as a tile's height and width. */
void add_tuple(Arena *arena, KnobChoices *choices, const int64_t *numbers, int count);
#define TUPLE(...) (const int64_t[]){__VA_ARGS__}, COUNT(((const int64_t[]){__VA_ARGS__}))
