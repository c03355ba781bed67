/* Access analysis: what a stage's reads say about how it can be scheduled. All of it looks through
 * inlined stages, so it needs expand_bodies. */
#pragma once

#include "base/text.h"
#include "schedule/schedule.h"

/* Every value within, operands first, and a shared one each time. */
Values nodes_in(Arena *arena, const Value *value);

/* The different loads within a value, and within a stage's expanded body. */
Values loads_in(Arena *arena, const Value *value);
#define expanded_loads(arena, stage) loads_in(arena, (stage)->expanded)

/* How many of the first `end` loads are from `buffer`. */
int count_loads(Values loads, int end, const Buffer *buffer);

/* Its indices are its axes in order, plus constants, and it has no branch and no costly function:
 * inlining it is never a loss. */
bool is_strictly_inlinable(Arena *arena, const Stage *stage);

/* Whether tiling would reuse what it reads. */
bool needs_tiling(Arena *arena, const Stage *stage);

/* Whether the value itself is pow, exp or the like. */
bool is_costly_function(const Value *value);

/* What a value has anywhere within it. */
typedef struct {
    bool costly_function, select;
} Contents;
Contents contents_of(Arena *arena, const Value *value);

/* The stages with loops of their own that read this one. */
Stages stage_readers(const Schedule *schedule, const Stage *stage);

/* How many leading dimensions of `stage` have the extents of `reader`'s, and are always read at
 * its axes. */
int common_outer_loops(Arena *arena, const Stage *stage, const Stage *reader);

/* The sole reader, if it reads each element only in its own place and does not reduce. Else NULL.
 */
Stage *fusable_consumer(const Schedule *schedule, const Stage *stage);

/* Whether `index` rises with `var` one for one, but perhaps at a border. */
bool moves_evenly(const Index *index, const Var *var);

/* How a load moves with an axis. */
typedef enum {
    WALK_NONE,
    WALK_GROUPED, /* only with the axis divided by a constant */
    WALK_CONTIGUOUS,
    WALK_STRIDED,
} Walk;
Walk load_walk(const Value *load, const Var *var);

/* The least common multiple of what `var` is divided by (TERM_DIV) or taken modulo (TERM_MOD). */
int64_t axis_divisor(Arena *arena, const Value *value, const Var *var, TermKind kind);

/* Of bounds on a time: parts that are all nearly busy get in one another's way. */
double soft_maximum(const double *bounds, int count);

void print_analysis(Text *text, Schedule *schedule);
