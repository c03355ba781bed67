/* Decides which record is exported under each name. */
#pragma once

#include "record/record.h"
#include "record/task.h"

typedef struct Chooser Chooser;

typedef struct {
    const char *name;
    const Task *task;
    const json_t *record; /* NULL if there is nothing to export under this name */
    bool timed;           /* if not, it is only the task's first candidate */
    bool all_failed;      /* there were candidates, but none that can be exported */
    bool for_this_host;   /* it was preferred to records for other targets */
} Choice;

typedef LIST(Choice) Choices;

/* What a chooser gives out lives until it is freed. */
Chooser *chooser_new(void);
void chooser_free(Chooser *chooser);

/* Recomputes the record's ids. *damage says why it cannot be used, if so. */
Error chooser_add(Chooser *chooser, Arena *arena, json_t *record, Error *damage);

/* One choice for each name. Fails if a name could stand for more than one kernel. */
Error chooser_decide(Chooser *chooser, Choices *choices);
