/* The rules of ranking: which of one task's times stand, and in what order. */
#pragma once

#include "database/spool.h"

/* A hash of an id, or 0 for none. */
typedef uint64_t Key;
typedef enum { KEY_SCHEDULE, KEY_ARTIFACT, KEY_RACE, KEY_KINDS } KeyKind;

/* What one record says. */
typedef struct {
    Key keys[KEY_KINDS];
    bool failed;
    int kind;       /* only the lowest kind present is ranked */
    double seconds; /* as recorded */
    double at;      /* seconds since 1970 */
    int64_t order;  /* in the input */
    int64_t line;   /* in its file */
    Spooled text;
    /* Set by order_standings. */
    bool dropped, won_race;
    double judged; /* the time by which it is placed */
    bool held_back;
} Standing;

/* Moves to the front those that are ranked, best first, and returns how many they are. */
int order_standings(Standing **standings, int count);
