/* Recurrences. A stage that reads itself keeps its loops, and bounds inference refuses those that
 * would break its order. The step `recur` takes the first ordered axis out of one or several
 * stages, into a loop round them all. What is left of each is a slice, an ordinary stage, and what
 * it reads of earlier steps is as good as an input:
 *
 *     a[t, j] = sum over k: H[t - 1, k] * W[k, j]        for t:
 *     H[t, j] = tanh(a[t, j])                       ->       a[j] = sum over k: H.back1[k] * W[k,
 * j] H[j] = tanh(a[j])       in H.all[t, j]
 */
#pragma once

#include "schedule/bounds.h"

/* The furthest back that a read may reach into storage that is folded. */
enum { MOST_SLICES = 16 };
enum { MOST_UNROLLED_STEPS = 16 };

/* A stage that is being cut into slices. */
typedef struct {
    Stage *whole;
    const char *name;
    int axis;   /* that the steps go along */
    int across; /* that threads share, or -1 */
    Stage *slices[MOST_UNROLLED_STEPS];
    int64_t reach; /* how many steps back it is read; more than MOST_SLICES if that varies */
} Sliced;

/* A step's position counts from 0 in the order that steps run. */
typedef struct {
    Schedule *schedule;
    LIST(Sliced) stages; /* in turn */
    bool down;
    int64_t unroll, block, width; /* steps that are written out; in a block; across a task */
    const Index *count;           /* of steps */
    const Index *padding;   /* empty steps before the first, so that the last round is whole */
    const Index *first;     /* the position of the first step of this round */
    const Index *origin;    /* of this task, across */
    const RecurLoop *steps; /* the innermost loop */
    Stages views;
    int position; /* in the schedule, where the next stage goes */
    Error error;
} Slicing;

/* slicing.c: given the stages, their axes and the three numbers. */
Error cut_into_slices(Slicing *slicing);
/* The index along the step axis at a position, and the reverse. */
const Index *slicing_turn(const Slicing *slicing, const Index *index);
/* The view, within `loop`, of all the earlier steps of a stage. */
Stage *view_of_all(Slicing *slicing, const Sliced *stage, const RecurLoop *loop);

/* far_terms.c: sums once a block what earlier blocks add to a slice's reduction. Fails if no slice
 * has such terms. */
Error split_far_terms(Slicing *slicing);

/* excerpts.c: gives a stage of its own to each row or column of another slice that this one reads.
 */
Error add_excerpts(Slicing *slicing, Stage *slice);

/* step_recur.c: cuts every group that no step has cut yet. */
Error slice_groups(Schedule *schedule);

/* scan.c: whether the stage is a reduction that `scan` takes, and along which dimension. */
bool is_running_reduction(Ir *ir, const Stage *stage, int *axis);

/* order.c. The loads that the stage makes of itself. */
Values loads_of_itself(Ir *ir, const Stage *stage);
/* How far a load of the stage's own lies before the element being computed, in the axis's order. */
const Index *distance_back(Ir *ir, const Stage *stage, const Value *load, int axis);
/* For a stage that has a loop for each axis. Those of free axes keep their places. */
void put_loops_in_order(Ir *ir, Stage *stage);
/* Refuses loops that would break the order of a recurrence or an argmax. Needs their extents. */
Error check_order(Ir *ir, const Stage *stage);
/* Sets the folding of a `let` that reads itself. Needs its readers' nests. */
void infer_folding(const Schedule *schedule, Stage *stage);
/* Sets each nest's `recur`. */
Error infer_recur_loops(const Schedule *schedule);

/* over.c: sets the nest's `changes`, for an output that keeps some elements of its input. */
void bind_changes(Ir *ir, Nest *nest, const Rewrite *binding);
bool keeps_elements(Ir *ir, const Stage *stage);
/* The tests on axes and inputs that hold wherever the stage changes an element of its input. */
Values tests_of_change(Ir *ir, const Stage *stage);
/* Sets each nest's `reads_old`. */
void infer_old_reads(const Schedule *schedule);
/* Sets each folding's `replaces`, by the same reasoning. */
void infer_replacing(const Schedule *schedule);
