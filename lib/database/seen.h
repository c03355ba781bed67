/* The schedules and artifacts that each task is known to have had. */
#pragma once

#include "record/record.h"

#include <stdint.h>

/* Empty when zeroed. */
typedef struct {
    Arena arena;
    uint64_t *slots;
    size_t count, capacity;
} Seen;

/* Whether the record's task has had its schedule.id or its artifact.id. */
bool seen_has(const Seen *seen, const json_t *record);
void seen_add(Seen *seen, const json_t *record);
void seen_free(Seen *seen);
