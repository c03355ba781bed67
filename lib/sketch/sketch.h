/* Sketches: the templates that rules write for a task, from its access patterns alone. */
#pragma once

#include "schedule/template.h"

typedef struct {
    const char *name; /* says which rules wrote it, and so is the same at other shapes */
    const Template *template;
    double weight;       /* its share of samples */
    const char *refusal; /* of a step, as the rules wrote it; NULL unless one has a fault */
} Sketch;

typedef LIST(Sketch) Sketches;

/* `layout` is the mode of rewrite_layout for constants. */
Error task_sketches(Arena *arena, const Task *task, const char *layout, Sketches *sketches);

/* The name of the sketch whose source this is, or NULL. */
const char *sketch_name(const Strings *source);
