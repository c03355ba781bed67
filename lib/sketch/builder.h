/* Writes a template for rules that handle stages and loops, not their spelling:
 *
 *     KnobRef width = sketch_number_knob(builder, stage, "columns", NUMBERS(8, 16));
 *     LoopRef lanes = sketch_split_inner(builder, axis_loop(stage, 1), chosen(width), ".in");
 *     sketch_vectorize(builder, lanes);
 *
 *     knob C/columns = choice(8, 16)
 *     split C j C/columns -> j j.in
 *     vectorize C j.in
 *
 * Each step is also applied to a live schedule, with every knob at its first value. The first that
 * is refused there is kept with the sketch, and `sample --strict` reports it. */
#pragma once

#include "schedule/intrinsics.h"
#include "sketch/sketch.h"

/* A template's steps come in this order, whatever order rules write them in. */
typedef enum {
    SECTION_LOOPS,      /* and all knobs */
    SECTION_PLACEMENTS, /* attachments need their hosts' final loops */
    SECTION_PACKS,      /* a pack follows its reader's loops and place */
    SECTION_LAYOUTS,    /* last, as they may put inlined stages into their readers */
    SECTION_COUNT,
} Section;

typedef struct {
    Arena *arena;
    const Task *task;
    Template template;
    LIST(int64_t) point;
    Schedule *live;
    Strings deferred[SECTION_COUNT];
    Error refusal; /* of the live schedule, which then stays as it is */
    Error malformed;
} SketchDraft;

/* Where the next step goes, and when it applies. Copies write to the same draft. */
typedef struct {
    SketchDraft *draft;
    Section section;
    const char *condition; /* NULL for always */
} Builder;

Builder builder_start(Arena *arena, const Task *task);
/* A new draft that goes on from where the builder's is, without changing that. */
Builder builder_fork(Builder builder);
Error builder_finish(Builder builder, const char *name, double weight, Sketches *sketches);

/* For builder_steps.c. */
void builder_write(Builder builder, const char *format, ...) PRINTF_LIKE(2, 3);

/* Loops. A split or fusion leaves the axis's name on one of its loops unless a rule says
 * otherwise, so axis_loop goes on meaning "what is left of the axis". */

typedef struct {
    const Stage *stage; /* NULL for no loop */
    const char *name;
} LoopRef;

/* Of one stage, outermost first. */
typedef struct {
    int count;
    LoopRef items[4 * MAX_AXES];
} LoopList;

/* No loop if `axis` is negative. */
LoopRef axis_loop(const Stage *stage, int axis);
LoopList axis_loops(const Stage *stage, int first, int end);
/* The loop of that name in another stage, such as one that rfactor made. */
static inline LoopRef same_loop(const Stage *stage, LoopRef loop)
{
    return (LoopRef){loop.stage ? stage : NULL, loop.name};
}

/* The loop at that position, from the outside (0) or the inside (-1). */
LoopRef loop_at(Builder builder, const Stage *stage, int position);

/* These leave out what is no loop. */
void add_loop(LoopList *list, LoopRef loop);
LoopList join_loops(const LoopList *lists, int count);
/* Adds the first of a split's parts to the first list, and so on. */
void add_parts(LoopList *levels, LoopList parts);
#define LOOPS(...) join_loops(&(LoopList){COUNT(((LoopRef[]){__VA_ARGS__})), {__VA_ARGS__}}, 1)
#define JOIN(...) join_loops((LoopList[]){__VA_ARGS__}, COUNT(((LoopList[]){__VA_ARGS__})))

/* Knobs. Each is called STAGE/role, or task/role without a stage. Both kinds of choices are empty
 * when zeroed. */

/* Each once, ascending. */
typedef struct {
    int count;
    int64_t values[32];
} Numbers;

#define NUMBERS(...) ((Numbers){COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

/* Adds the nearest number from 1 to `limit`. */
void add_number(Numbers *numbers, int64_t value, int64_t limit);

/* `first`, twice that and so on up to `last`, each added as by add_number. */
Numbers doublings(int64_t first, int64_t last, int64_t limit);

/* Values of one or more words, each once, in the order in which they were added. */
typedef Strings KnobChoices;

#define KEYWORDS(...)                                                                              \
    ((KnobChoices){(const char *[]){__VA_ARGS__}, COUNT(((const char *[]){__VA_ARGS__})), 0})

void add_keyword(Arena *arena, KnobChoices *choices, const char *keyword);

/* Numbers that only make sense together, such as a tile's height and width. */
void add_tuple(Arena *arena, KnobChoices *choices, const int64_t *numbers, int count);
#define TUPLE(...) (const int64_t[]){__VA_ARGS__}, COUNT(((const int64_t[]){__VA_ARGS__}))

typedef struct {
    const char *name; /* NULL for no knob */
} KnobRef;

KnobRef sketch_knob(Builder builder, const Stage *stage, const char *role, KnobChoices choices);
KnobRef sketch_number_knob(Builder builder, const Stage *stage, const char *role, Numbers numbers);
/* Every way to write `extent` as so many factors, the last of them at most `innermost`. */
KnobRef sketch_factors_knob(Builder builder, const Stage *stage, const char *role, int64_t extent,
                            int parts, int innermost);
/* Gives the live schedule another of the latest knob's choices than its first. */
void builder_assume(Builder builder, int64_t choice);

/* A value that is a keyword (or NULL) and then loops. */
void add_loop_choice(Arena *arena, KnobChoices *choices, const char *keyword, LoopList loops);

/* One word of a knob's value. */
KnobRef knob_part(Builder builder, KnobRef knob, int part);

/* The stage's loop or loops that the knob names. */
static inline LoopRef chosen_loop(const Stage *stage, KnobRef knob)
{
    return (LoopRef){stage, knob.name};
}

/* Builders for steps that apply only if the knob has that value, or has not. */
Builder when(Builder builder, KnobRef knob, const char *value);
Builder unless(Builder builder, KnobRef knob, const char *value);

/* A number in a step: fixed, or a knob's, perhaps times a number or another knob's. */
typedef struct {
    int64_t number;
    KnobRef knob, times;
    RelationKind kind; /* what it means to a split */
} Amount;

static inline Amount fixed(int64_t number)
{
    return (Amount){.number = number};
}

static inline Amount chosen(KnobRef knob)
{
    return (Amount){.knob = knob};
}

static inline Amount chosen_part(Builder builder, KnobRef knob, int part)
{
    return chosen(knob_part(builder, knob, part));
}

/* The extent of a split's outer loop, not of its inner one. */
static inline Amount outer_extent(Amount amount)
{
    amount.kind = SPLIT_OUTER;
    return amount;
}

/* The most that an inner loop may have, in tiles that are as even as can be. */
static inline Amount at_most(Amount amount)
{
    amount.kind = SPLIT_EVEN;
    return amount;
}

/* Steps. docs/schedules.md says what each does. One that is given no loops writes nothing.
 *
 * A new loop's name may be "" for that of the loop that it came from, or start with a dot for a
 * suffix to that. A new stage is returned as a copy of the one that it came from, but for the name.
 */

enum { MOST_PARTS = 4 };

typedef struct {
    Amount factors[MOST_PARTS - 1];
    const char *names[MOST_PARTS]; /* none means levels: .0, .1 and so on */
} Split;

LoopList sketch_split(Builder builder, LoopRef loop, Split split);
/* Each splits in two, and returns the inner or the outer loop. The other keeps the old name. */
LoopRef sketch_split_inner(Builder builder, LoopRef loop, Amount factor, const char *name);
LoopRef sketch_split_outer(Builder builder, LoopRef loop, Amount factor, const char *name);
/* Into so many levels, as `followed` was split. */
LoopList sketch_follow_split(Builder builder, LoopRef loop, LoopRef followed, int levels);
/* In two, by the product of the factors that the splits of `followed` have at that level. */
LoopList sketch_follow_fused_split(Builder builder, LoopRef loop, int level, LoopList followed,
                                   const char *outer, const char *inner);
LoopRef sketch_fuse(Builder builder, LoopList loops, const char *name);
void sketch_reorder(Builder builder, LoopList loops);

void sketch_parallel(Builder builder, LoopRef loop);
void sketch_vectorize(Builder builder, LoopRef loop);
void sketch_unroll(Builder builder, LoopList loops);
void sketch_bind(Builder builder, LoopRef loop, Thread thread);
void sketch_tensorize(Builder builder, LoopRef loop, const Intrinsic *intrinsic);
void sketch_pragma(Builder builder, const Stage *stage, const char *pragma, Amount amount);

void sketch_compute_at(Builder builder, const Stage *stage, LoopRef loop);
void sketch_compute_inline(Builder builder, const Stage *stage);
void sketch_compute_create(Builder builder, const Stage *stage);
void sketch_compute_with(Builder builder, const Stage *stage, const Stage *host);
void sketch_share_loops(Builder builder, const Stage *output, LoopRef last);
void sketch_slide(Builder builder, const Stage *stage);
void sketch_double_buffer(Builder builder, const Stage *stage);

/* A stage that some step adds by itself, called STAGE.suffix. */
const Stage *derived_stage(Builder builder, const Stage *stage, const char *suffix);

/* As a type: keep the tensor's own. */
#define SAME_TYPE TYPE_COUNT

/* Of a copy's elements: as cache_read leaves them, or as pack does. */
typedef enum { SOURCE_ORDER, READER_ORDER } CopyOrder;

/* `copy` is the new stage, from derived_stage. */
void sketch_copy(Builder builder, CopyOrder order, const Stage *source, const Stage *reader,
                 Type type, const Stage *copy);
/* One for several readers. The reader's order is the first one's. */
void sketch_common_copy(Builder builder, CopyOrder order, const Stage *source,
                        const Stages *readers, const Stage *copy);
/* A cache_read into a GPU's shared memory, made at a loop of its reader. */
void sketch_shared_copy(Builder builder, const Stage *source, LoopRef at, Type type,
                        const Stage *copy);
const Stage *sketch_cache_write(Builder builder, const Stage *stage);
/* The loop becomes the first dimension of the partial sums, or else their last. */
const Stage *sketch_rfactor(Builder builder, LoopRef loop, bool first);
void sketch_narrow(Builder builder, const Stage *stage);
void sketch_unroll_reduction(Builder builder, const Stage *stage);
void sketch_trim(Builder builder, const Stage *stage);
const Stage *sketch_scatter(Builder builder, LoopList bins);
void sketch_online_softmax(Builder builder, const Stage *peak, Amount block);
/* The clauses of `recur`; each is left out if it is zeroed. */
typedef struct {
    Strings followers;
    LoopRef across;
    Amount width, unroll, block;
} RecurClauses;

void sketch_recur(Builder builder, const Stage *stage, const RecurClauses *clauses);
/* A `block` of 0 is none. */
void sketch_scan(Builder builder, const Stage *stage, int64_t block);
void sketch_skew(Builder builder, const Stage *stage);
void sketch_winograd(Builder builder, const Stage *stage, int outputs);

void sketch_layout(Builder builder, LoopList loops);
void sketch_storage_align(Builder builder, LoopRef loop, int factor, int offset);
void sketch_prefetch(Builder builder, const Stage *stage, Amount bytes);
void sketch_stream(Builder builder, const Stage *stage);
void sketch_rewrite_layout(Builder builder, const Stage *constant, const char *mode, Type type);
