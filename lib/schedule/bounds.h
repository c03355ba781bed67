/* Bounds inference: from consumers back to producers, what each stage computes, and in what loops.
 * Every loop has a constant extent; whatever it must skip is a guard. */
#pragma once

#include "schedule/schedule.h"

/* Equal terms round the same way, so n additions into one f32 can stray by 2.3e-8 n of their sum.
 * This many stay within the tolerance of 1e-4. */
enum { LONGEST_RUN = 4096 };

/* A loop as it will run. A vectorised loop gives two, which sink to the inside: vectors, lanes.
 * A loop of a long sum gives one more, which counts blocks of its steps. */
typedef struct {
    const Loop *loop;
    const Var *var;
    LoopKind kind;
    bool starts_sum; /* this level and those inside it reduce into accumulators of their own */
} Level;

typedef enum {
    GUARD_SPLIT,  /* without it an element would be computed twice, or outside its buffer */
    GUARD_REGION, /* without it an element would be computed that nothing reads */
    GUARD_UPDATE, /* it skips steps of the reduction */
} GuardKind;

typedef struct {
    const Value *test;
    GuardKind kind;
    int level;    /* the outermost that it can stand within; -1 is before them all */
    int readable; /* of a data-dependent axis: the outermost within which its loads are safe; else
                     -1 */
} Guard;

/* Along one dimension, a stage computes base + step x n, for n below `size` and within limits. */
typedef struct {
    const Index *base;
    int64_t step, size;
    int64_t kept; /* of a sliding window: the leading values of n that earlier steps computed */
    LIST(const Index *) lasts; /* upper limits, inclusive; all of them hold */
    const Index *first;        /* the lower limit */
} RegionAxis;

/* A store beside a stage's own, or in its place. */
typedef struct {
    const Value *condition, *target, *value;
} SideStore;

typedef LIST(Guard) Guards;

typedef struct Nest {
    Stage *stage;
    struct Nest *host;
    int host_level;
    int depth; /* of the variable just outside its levels */
    bool in_create;
    /* On a GPU: the bits of USES_THREADS for the threads that one region serves, and whether the
     * stage runs even in threads that its hosts' guards turn away, because others need it to. */
    uint32_t serves;
    bool together;
    LIST(Level) levels;
    Guards guards;
    RegionAxis spans[MAX_AXES];
    const Index *element[MAX_AXES]; /* the place being computed, in the tensor's coordinates */
    const Value *body;              /* in terms of levels; loads are in tensors' coordinates */
    LIST(SideStore) companions;
    SideStore scatter;      /* its target is NULL unless the stage has bins; its value is `body` */
    Values loads;           /* in all of those and the guards */
    int borrowed;           /* of an attached output: how many of its loops are its host's */
    int lent;               /* the levels of its own that such an output shares */
    int64_t lead;           /* the steps before the first of its host's loop in which it runs */
    const RecurLoop *recur; /* the innermost that it must run within, or NULL */
    const Value *has_terms; /* of an argmax */
    /* Of an output over an input: where it differs from that, or NULL for everywhere. In a call
     * that passes one buffer for both, the guards skip most of the rest. */
    const Value *changes;
    Guards guards_in_place;
    TensorSet
        reads_old; /* the inputs that may be overwritten by then, and so are read from a copy */
} Nest;

/* Sets each stage's `nest`, or fails with the step that makes the schedule illegal. */
Error infer_bounds(Schedule *schedule);

/* The same for `first` and the stages after it, which is all that its own nest depends on. Unless
 * `in_blocks`, long sums stay whole, so that the levels are the loops as they were scheduled. */
Error infer_bounds_from(Schedule *schedule, int first, bool in_blocks);

/* Sets the nest's levels, with the guards that they need, and the value of each current loop. */
void add_levels(const Schedule *schedule, Nest *nest, bool in_blocks);
/* The first level from `level` on that starts a sum, or the count of levels. */
int next_sum(const Nest *nest, int level);

/* Whether a level counts the blocks of the next. */
static inline bool level_counts_blocks(const Nest *nest, int level)
{
    const Level *own = &nest->levels.items[level];
    return level + 1 < nest->levels.count && own[1].starts_sum && own[1].loop == own->loop;
}

/* Whether a level is that of a loop with a lead. A level of one step follows it, for its guards. */
static inline bool level_leads(const Nest *nest, int level)
{
    const Level *own = &nest->levels.items[level];
    return own->loop->lead > 0 && level + 1 < nest->levels.count && own[1].loop == own->loop;
}

/* Whether a reduction would gain from `decompose_reduction`. With a rolled spatial loop inside it,
 * it adds to memory, and asks each time whether that holds anything yet. */
bool tests_first_step_often(const Nest *nest);

/* `outermost` becomes the guard's `readable`. */
void nest_add_guard(Ir *ir, Nest *nest, const Value *test, GuardKind kind, int outermost);

/* How many lanes a vector of this stage has. Needs expand_bodies. */
int stage_lanes(const Schedule *schedule, const Stage *stage);

/* The variables deeper than `depth`, and those that count any of these bits of USES_THREADS. */
typedef struct {
    int depth;
    uint32_t threads;
} Sweep;

/* The interval of `index` as the variables of a Sweep take all their values. */
typedef struct {
    const Index *low, *high;
    int64_t width; /* high - low is at most this */
} Hull;
Hull index_hull(Ir *ir, const Index *index, Sweep sweep);

/* Refuses the marks and scopes that a GPU cannot honour, and sets `serves` and `together`. */
Error infer_threads(Nest *nest);

/* Sets the spans of an attached stage from the nests that read it. */
Error infer_region(const Schedule *schedule, Nest *nest);

/* Keeps what earlier steps of the host's loop computed, if the stage asks to and its region slides,
 * and sets `lead`. Needs the region. */
Error infer_window(const Schedule *schedule, Nest *nest);
