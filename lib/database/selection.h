/* Which records a command is about, by task, workload, target and kind of result. */
#pragma once

#include "record/record.h"
#include "target/target.h"

/* What the user asked for. A record must match one entry of each list that has any. */
typedef struct {
    Strings tasks, workloads, targets;
    Strings task_ids, family_ids; /* their starts; unlike those above, never names */
    int64_t threads;              /* 0 for any */
    const char *kind;
    /* Set by selection_prepare. */
    Strings families;      /* of the workloads that were given as files */
    LIST(Target) machines; /* the targets whose names kiln knows */
} Selection;

Error selection_prepare(Arena *arena, Selection *selection);

/* The fields that selection_has and a ranking need, for `Stream.only`. */
const char *const *selection_fields(const Selection *selection);

bool selection_has(const Selection *selection, const json_t *record);
