/* The schedules and artifacts that each task is known to have had. */
#pragma once

#include "record/record.h"

/* Empty when zeroed. */
typedef struct {
    json_t *keys; /* a set of hashes */
} Seen;

/* Whether the record's task has had its schedule.id or its artifact.id. */
bool seen_has(const Seen *seen, const json_t *record);
void seen_add(Seen *seen, const json_t *record);
void seen_free(Seen *seen);
