/* The flags that describe a task, as the user typed them. */
#pragma once

#include "task/make.h"

typedef struct {
    Strings defines, inputs, sizes, keys; /* -D, --input, --at, --key */
    const char *target;
    int64_t threads; /* -1 keeps the target's own */
} TaskFlags;

/* Adds the flags to `choices`, for the workloads at `paths`. An error is one of usage. */
Error choose_task(Arena *arena, const TaskFlags *flags, const Strings *paths, TaskChoices *choices);
