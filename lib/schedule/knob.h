/* A knob: a named choice among values, each of one or more words. */
#pragma once

#include "schedule/schedule.h"

typedef enum { KNOB_CHOICE, KNOB_RANGE, KNOB_FACTORS, KNOB_ORDER } KnobKind;

typedef LIST(Strings) Phrases;

typedef struct {
    const char *name;
    KnobKind kind;
    int64_t count;
    Phrases values; /* unless it is a range */
    int64_t low, step;
} Knob;

/* Gives the extent of a loop, written STAGE.LOOP. */
typedef Error ExtentFinder(const char *name, int64_t *extent, void *context);

/* Reads `NAME = KIND(ARGUMENT, ...)`. */
Error knob_parse(Arena *arena, const char *text, ExtentFinder *find, void *context, Knob *knob);

Strings knob_value(Arena *arena, const Knob *knob, int64_t choice);

/* As a record holds it: a number, a word, or an array of them. */
json_t *knob_to_json(Arena *arena, const Knob *knob, int64_t choice);

/* The choice most like a record's value. Returns whether it is that very value. */
bool knob_nearest(Arena *arena, const Knob *knob, const json_t *value, int64_t *choice);
