/* Decides which record stands for each task. */
#pragma once

#include "record/stream.h"
#include "task/task.h"

typedef struct Chooser Chooser;

typedef struct {
    const char *name;
    const Task *task;
    const json_t *record; /* NULL if the task has no kernel */
    bool timed;           /* if not, it is only the task's first candidate */
    bool all_failed;      /* there were candidates, but none that can be used */
} Choice;

typedef LIST(Choice) Choices;

/* What a chooser gives out lives until it is freed. */
Chooser *chooser_new(void);
void chooser_free(Chooser *chooser);

/* Reads the stream, recomputing its ids, and gives one choice for each name of each task. */
Error chooser_read(Chooser *chooser, const Command *command, Stream *stream, Choices *choices);
