/* From TVM's schedules to kiln's, and back. */
#pragma once

#include "schedule/template.h"

typedef struct {
    Strings steps;
    /* A template that gives the steps, so that `mutate` can go on from them. */
    Strings template;
    json_t *knobs; /* the caller's object, which is filled */
    /* After an error: its kind, in words that do not depend on the record. */
    const char *cause;
} Translation;

/* Both fail unless the steps replay. `record` has the `tvm` parts that formats.h describes. */
Error translate_ansor(Arena *arena, const Task *task, const json_t *record, Translation *result);
Error translate_autotvm(Arena *arena, const Task *task, const Template *template,
                        const json_t *record, Translation *result);

/* Appends Ansor's steps to the array `expressed`, and sets its layout option. Fails, naming the
 * step, if Ansor has no way to say one. */
Error express_in_ansor(Arena *arena, const Task *task, const Strings *steps, json_t *expressed,
                       int *layout);

/* A record as a line of Ansor's log, version 0.6, with no newline. `key` replaces the workload key,
 * unless it is NULL. *timed says whether the line holds a time that TVM may use. */
Error ansor_line(Arena *arena, const json_t *record, const char *key, const char **line,
                 bool *timed);
