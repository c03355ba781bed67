/* From TVM's schedules to kiln's. */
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
