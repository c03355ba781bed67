/* From the flags that describe a task, and from workload files, to task records. */
#pragma once

#include "task/task.h"

/* As the user typed them. */
typedef struct {
    Strings defines, inputs, sizes, keys; /* -D, --input, --at, --key */
    const char *target;
    int64_t threads; /* -1 keeps the target's own */
} TaskFlags;

/* NAME=TEXT, from --input or --at. */
typedef struct {
    const char *name, *text;
    SizeValues values; /* of a size */
} NamedChoice;

typedef struct {
    LIST(Param) defines;
    LIST(NamedChoice) inputs, sizes;
    const char *name; /* NULL keeps the workload's own */
    Target target;
    bool for_host; /* then the tensors must fit in this machine's memory */
    double weight;
    bool exact;
} TaskChoices;

/* Adds the flags to `choices`, for the workloads at `paths`. An error is one of usage. */
Error choose_task(Arena *arena, const TaskFlags *flags, const Strings *paths, TaskChoices *choices);

/* Appends a record for each file to the array `records`. A define, input or size goes to each
 * workload that has its name, and at least one must. */
Error make_task_records(Arena *arena, const Strings *paths, const TaskChoices *choices,
                        json_t *records);
