/* From workload files and the user's choices to task records. */
#pragma once

#include "task/task.h"

typedef struct {
    const char *name, *path;
} InputChoice;

typedef struct {
    const char *name;
    SizeValues values;
} SizeChoice;

typedef struct {
    LIST(Param) defines;
    LIST(InputChoice) inputs;
    LIST(SizeChoice) sizes;
    const char *name; /* NULL keeps the workload's own */
    Target target;
    bool for_host; /* then the tensors must fit in this machine's memory */
    double weight;
    bool exact;
} TaskChoices;

/* Appends a record for each file to the array `records`. A define, input or size goes to each
 * workload that has its name, and at least one must. */
Error make_task_records(Arena *arena, const Strings *paths, const TaskChoices *choices,
                        json_t *records);
