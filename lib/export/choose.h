/* Decides which record stands for each task. */
#pragma once

#include "record/stream.h"
#include "task/task.h"

typedef struct {
    const char *name;
    const Task *task;
    json_t *record;  /* NULL if the task has no kernel */
    bool timed;      /* if not, it is only the task's first candidate */
    bool all_failed; /* there were candidates, but none that can be used */
} Choice;

typedef LIST(Choice) Choices;

/* Reads the stream, recomputing its ids, and adds one choice for each name of each task. Even if it
 * fails, end with choices_free. */
Error choices_read(Arena *arena, const Command *command, Stream *stream, Choices *choices);
void choices_free(const Choices *choices);
