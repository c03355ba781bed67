/* Ansor names stages, loops and annotations by number. */
#pragma once

#include "schedule/schedule.h"

/* The stages of a new schedule in Ansor's order, which is that of a walk from the outputs. With
 * `sorted`, in the order that it used before 2020-10-18. */
Stages ansor_stages(const Schedule *schedule, bool sorted);

/* Those of a stage's loops that the partial results would reduce over if `factor` were factored
 * out, in Ansor's order: those of other axes come first. NULL stands for a piece of `factor`. */
Loops ansor_partial_loops(Arena *arena, const Loops *loops, const Loop *factor);

/* By Ansor's number. */
typedef struct {
    Mark mark;
    const char *word; /* the step's verb, or for MARK_BIND the thread */
} Annotation;

enum { ANNOTATION_COUNT = 11 };
extern const Annotation annotations[ANNOTATION_COUNT];

/* The modes of `rewrite_layout`, by Ansor's layout option. */
enum { LAYOUT_COUNT = 3 };
extern const char *const layout_modes[LAYOUT_COUNT];
