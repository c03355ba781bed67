/* The state that steps change: a workload's stages, their loops, and where each is computed. */
#pragma once

#include "ir/stmt.h"
#include "task/task.h"

enum { MAX_AXES = 24, MAX_LOOPS = 64, MAX_STAGES = 4 * MAX_TENSORS };

/* No loop this long ever ends, and sums of such numbers are still overflow-safe. */
#define LONGEST_LOOP (INT64_C(1) << 46)

typedef enum {
    MARK_NONE,
    MARK_PARALLEL,
    MARK_VECTORIZE,
    MARK_UNROLL,
    MARK_TENSORIZE,
    MARK_BIND,
    MARK_SCATTER, /* a dimension whose index each term of the reduction gives */
} Mark;

/* What a loop may be bound to. */
typedef enum {
    BLOCK_X,
    BLOCK_Y,
    BLOCK_Z,
    THREAD_X,
    THREAD_Y,
    THREAD_Z,
    THREAD_VIRTUAL,
} Thread;

/* As the step `bind` spells them. */
extern const char *const thread_names[THREAD_VIRTUAL + 1];

typedef struct {
    const char *name;
    bool reduces;
    uint32_t axes; /* a bit for each of the stage's axes that this loop walks a part of */
    Mark mark;
    Thread thread;         /* MARK_BIND */
    const char *detail;    /* the thread that it is bound to, or the intrinsic asked for */
    const char *marked_by; /* the step, for errors that only show later */
    int64_t unroll_limit;  /* pragma auto_unroll_max_step */
    /* Set by stage_size_loops, and by bounds inference. */
    int64_t extent;
    const Index *value;
    int64_t lead; /* the steps before its first, in which sliding stages fill their windows */
} Loop;

typedef LIST(Loop *) Loops;

typedef enum {
    SPLIT_INNER, /* the factors are the extents of all parts but the first */
    SPLIT_OUTER, /* of all parts but the last */
    SPLIT_EVEN,  /* tiles of at most the one factor, whose sizes differ by at most 1 */
    FUSE,
} RelationKind;

typedef struct {
    RelationKind kind;
    Loop *whole;
    Loops parts;
    const int64_t *factors;
} Relation;

typedef struct {
    const Var *var; /* as `body` knows it; its extent bounds `extent` */
    const Index *extent;
    Loop *loop;
} StageAxis;

typedef enum { PLACE_ROOT, PLACE_INLINE, PLACE_AT, PLACE_CREATE } Place;

/* Whose memory holds an attached stage on a GPU. */
typedef enum { MEMORY_UNCHOSEN, MEMORY_LOCAL, MEMORY_SHARED } Memory;

typedef struct {
    const Loop *loop;
    int64_t factor, offset;
} Alignment;

/* A loop that the step `recur` puts round stages. Like a size, its counter has depth 0. */
typedef struct RecurLoop {
    const Var *var;
    const Value *runs; /* whether a step of it does */
    bool parallel;
    const struct RecurLoop *outer;
} RecurLoop;

/* Where a stage lies within a whole tensor: it is one step's slice, or what earlier steps left. */
typedef struct {
    struct Stage *whole; /* NULL for a stage with storage of its own */
    const Index *origin[MAX_RANK];
} SliceView;

/* Storage that has only the latest slices along an axis, outermost. */
typedef struct {
    int64_t slots; /* 0 if it has all */
    int axis;
    const Index *slot; /* of the slice that the axis's variable names */
    /* If a round of `recur` stores one slice and reads only the one before: that stage, and
     * whether its loops let it overwrite the old one, so that one slot will do. */
    const struct Stage *sole_slice;
    bool replaces;
} Folding;

typedef struct Stage {
    const char *name;
    Role role;
    Buffer *buffer;
    int rank, axis_count;
    StageAxis axes[MAX_AXES]; /* the dimensions, then the reduction's axes */
    Reducer reducer;
    const Value *body; /* NULL for an input or constant */
    /* If set, the body is v x exp(k), and stands for v x exp((k - the largest k) x rate). */
    const Value *rate;

    /* It reads itself in this order, or its body is a VALUE_SCAN along that axis. */
    Order order;
    const Value *exists; /* if set, `body` is defined only where this test of the axes holds */
    int group;           /* its `recur` group, until that is cut into slices */
    bool in_steps;       /* it is a slice, or was made from one */
    bool is_excerpt;     /* a row or column of a slice, so that the rest of that can be inlined */
    const RecurLoop *recur; /* of a slice or view: the innermost loop round it */
    SliceView view;
    Folding folding;
    Buffer *earlier; /* of a whole tensor: its buffer as the views of earlier steps read it */

    const Index *strides[MAX_RANK]; /* of the caller's tensor; all NULL if it is dense */
    struct Stage *over;             /* the input whose memory an output may share */
    const Var *shares;              /* 1 in a call in which it does */

    Loops loops; /* outermost first */
    LIST(Relation) relations;

    Place place;
    struct Stage *host; /* PLACE_AT */
    Loop *at;
    const char *placed_by;
    const char *slides;              /* the step that asked it to, or NULL */
    LIST(struct Stage *) companions; /* inlined outputs that its loops store, by its own axes */
    Memory memory;                   /* as a step chose it; see stage_is_shared */
    const char *scoped_by;           /* that step */
    const char *double_buffered;     /* the step that asked for it, or NULL */

    Loops layout; /* the dimensions of its storage, if they are not its axes */
    LIST(Alignment) alignments;
    bool decomposed;       /* its initialisation has loops of its own */
    bool layout_chosen;    /* a constant that rewrite_layout has seen */
    int64_t auto_parallel; /* pragmas that a postprocessor acts on; 0 if absent */
    int64_t auto_vectorize;
    int64_t auto_fetch, auto_bind;
    int64_t unroll_limit;
    int64_t resident_blocks; /* of its launch, that must fit in one multiprocessor's registers */

    Range range; /* kept by stage_range; no step changes what the elements are */
    bool has_range;

    const Value *expanded; /* `body` with inlined stages put in; set by expand_bodies */
    struct Nest *nest;     /* set by infer_bounds; NULL if nothing needs the stage */
} Stage;

typedef LIST(Stage *) Stages;

typedef struct {
    Ir *ir;
    const Task *task;
    const Var *sizes[MAX_SIZES];
    LIST(const Var *) givens; /* what a call decides: the sizes, and the outputs' `shares` */
    const Value *strides_fit; /* for the sizes of a call */
    Stages stages;            /* each reads only itself and earlier ones, once no group is left */
    Strings steps;            /* applied so far */
    const char *step;         /* the one being applied, as errors name it */
} Schedule;

/* Every stage at root, with a loop for each axis. */
Schedule *schedule_new(Arena *arena, const Task *task);

/* A whole number of about LONGEST_LOOP at most, and nothing else. */
bool parse_integer(const char *word, int64_t *number);

Error find_stage(const Schedule *schedule, const char *name, Stage **stage);
/* The position of a current loop, given its name, or @N from the outside (0) or inside (-1). */
Error find_loop(const Schedule *schedule, const Stage *stage, const char *name, int *position);

static inline int loop_position(const Stage *stage, const Loop *loop)
{
    return POSITION_IN(stage->loops, loop);
}

static inline int stage_position(const Schedule *schedule, const Stage *stage)
{
    return POSITION_IN(schedule->stages, stage);
}

/* A stage without axes or body, put before the one now at `position`. */
Error add_stage(Schedule *schedule, const char *name, Type type, int position, Stage **stage);
/* Dimensions come before reduction axes. Returns the axis as an index. */
const Index *add_axis(Schedule *schedule, Stage *stage, const Var *var, const Index *extent,
                      bool reduces);
const Index *add_fixed_axis(Schedule *schedule, Stage *stage, const Var *var, bool reduces);

/* Whether data decides an axis's extent, directly or through an earlier axis. Its bound may then
 * be as high as the data's type allows. */
bool axis_is_data_dependent(const Stage *stage, int axis);
bool loop_is_data_dependent(const Stage *stage, const Loop *loop);

/* Whether `value` uses what only a call decides. */
bool uses_givens(const Schedule *schedule, const Value *value);

/* The stage itself, or the outermost of the hosts that it is attached within. */
const Stage *stage_root(const Stage *stage);
/* Whether some stage is computed at the loop. */
bool loop_has_attached(const Schedule *schedule, const Loop *loop);
bool stage_has_mark(const Stage *stage, Mark mark);

/* Whether each term of its reduction goes straight to the elements, with no accumulators. */
bool stage_reduces_in_place(const Stage *stage);

static inline bool stage_scans(const Stage *stage)
{
    return stage->body && stage->body->kind == VALUE_SCAN;
}

/* A bit for each dimension along which its elements do not depend on one another. */
uint32_t stage_free_axes(Ir *ir, const Stage *stage);

bool schedule_is_for_gpu(const Schedule *schedule);
/* Whether the loop is bound to an axis of threadIdx. */
bool loop_is_threaded(const Loop *loop);
/* Whether, on a GPU, an attached stage lies in shared memory: because a step says so, or because
 * threads divide its elements among them. */
bool stage_is_shared(const Stage *stage);

/* The element of `stage` that its own axes name. */
const Value *stage_element(Ir *ir, const Stage *stage, Buffer *buffer);

/* The loads in `body`, which is one of the stage's two, in its companions' likewise, and in its
 * reduction's extents. */
Values stage_loads(Arena *arena, const Stage *stage, const Value *body);
bool stage_reads(Arena *arena, const Stage *reader, const Value *body, const Stage *source);

/* Whether `consumer` reads `source`, directly or through other stages. */
bool depends_on(const Schedule *schedule, const Stage *consumer, const Stage *source);

/* The stage's body, or `expanded`, with these indices for its first `count` axes. */
const Value *stage_body_at(Ir *ir, const Stage *stage, const Value *body,
                           const Index *const *indices, int count);

/* `value` with the bodies of inlined stages in place of loads from them. Needs expand_bodies. */
const Value *expand_value(Ir *ir, const Value *value);
Error expand_bodies(Schedule *schedule);

/* Sets the extent of every loop, past and present, from those of the axes (NULL: their bounds). */
Error stage_size_loops(Stage *stage, const int64_t *sizes);

/* Given a value for each current loop, sets those of the loops that they came from. Adds to
 * `tests[reduces]` what must hold for a part not to run past the whole that it was split from. */
void stage_join_loops(Ir *ir, const Stage *stage, Values tests[2]);
