/* The `result` or `error` that a measurement gives its record. */
#pragma once

#include "measure/timing.h"
#include "record/embed.h"

/* Each sets `result`, or `error` if the verdict is against the kernel. */
void set_checked(json_t *record, const Verdict *verdict);
void set_measured(json_t *record, const Timing *timing);
/* Turns a measured result into one that is never taken for speed. */
void set_emulated(json_t *record);

/* A time that depends only on the seed, the task and the schedule. */
void set_fake(json_t *record, const Task *task, uint64_t seed);

/* Sets `result.race`, if the record has a result. */
void set_race(json_t *record, Id race);
Id new_race_id(void);
