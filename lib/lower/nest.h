/* What the files that write a stage's loop nest share. nests.c has the loops and their guards, and
 * reductions.c what lies within them. A GPU's threads add to both from gpu/threads.c. */
#pragma once

#include "lower/passes.h"

/* A nest's levels are written several times over, once for each of these that it has. */
typedef enum {
    PART_OUTER,   /* the loops outside all accumulators */
    PART_CLEAR,   /* sets the elements to the identity */
    PART_START,   /* sets accumulators to the identity */
    PART_UPDATE,  /* adds to them */
    PART_COMBINE, /* joins those of the threads that share a reduction */
    PART_CARRY,   /* adds those of one block of a long sum to the next further out */
    PART_FINISH,  /* stores the outermost in the elements */
    PART_COUNT
} NestPart;

/* Sets of GuardKinds. */
enum {
    SPLIT_GUARDS = 1 << GUARD_SPLIT,
    SPATIAL_GUARDS = SPLIT_GUARDS | 1 << GUARD_REGION,
    UPDATE_GUARDS = 1 << GUARD_UPDATE,
    ALL_GUARDS = SPATIAL_GUARDS | UPDATE_GUARDS,
};

typedef struct {
    Program *program;
    Ir *ir;
    const Nest *nest;
    const Launch *launch;        /* that the nest runs in; NULL on a CPU */
    const Value *element, *body; /* in their buffers' coordinates */
    Guards guards;
    int obeys[PART_COUNT]; /* the kinds of guard that each part is written under */

    /* Levels. Each is the count of levels if there is none. */
    int first_reduction;
    int first_sum; /* where the outermost accumulators start */
    int tile;      /* where those start that are meant for registers */

    /* On a GPU. */
    bool in_place;        /* the elements serve as the outermost accumulators */
    bool drops_region;    /* it computes elements that nothing reads, without a test */
    bool unrolls;         /* every serial loop */
    uint32_t shared_axes; /* of threadIdx: a bit for each whose threads share the reduction */
} NestBuilder;

/* A stage's loops, with the stages attached to them. */
Error build_nest(Program *program, const Launch *launch, const Nest *nest, const Stmt **stmt);

/* Finds a nest's accumulators, and gives each of its guards a level. */
NestBuilder start_nest(Program *program, const Launch *launch, const Nest *nest);
void add_guard(NestBuilder *builder, Guard guard);

/* Wraps `*stmt` in this part's share of the levels from `first` up to `end`. */
Error wrap_levels(const NestBuilder *builder, NestPart part, int first, int end, const Stmt **stmt);
/* The same for all that lies before the reduction. */
Error wrap_outer_levels(const NestBuilder *builder, const Stmt **stmt);
/* The tests of this part's guards that stand just within a level. */
Values guards_at(const NestBuilder *builder, NestPart part, int level);
/* The loop of one level, with its guards and then `body` inside. */
const Stmt *level_loop(const NestBuilder *builder, int level, LoopKind kind, const Values *guards,
                       const Stmt *body);

/* The stages attached to a level. With no `host`, those at `place`. */
Stages stages_at(const Program *program, Place place, const Nest *host, int level);
const Stmt *allocate_stages(Ir *ir, const Stages *stages, const Stmt *body);

/* The levels from the first reduction loop inwards. */
Error build_reduction(const NestBuilder *builder, const Stmt **stmt);
/* All the levels of a stage for which stage_reduces_in_place holds. */
Error build_in_place(const NestBuilder *builder, const Stmt **stmt);
/* Likewise for an argmax. */
Error build_argmax(const NestBuilder *builder, const Stmt **stmt);
/* All the levels of a stage that scans. */
Error build_scan(const NestBuilder *builder, const Stmt **stmt);
/* The accumulators for the levels from `first` inwards, as a load of them. */
Error make_accumulators(const NestBuilder *builder, int first, const char *part, Type type,
                        const Value **sum);
/* One element's share of `value`, which has one for each accumulator of the tile. */
const Value *tile_result(const NestBuilder *builder, Op op, const Value *value);
bool lanes_skip_updates(const NestBuilder *builder);
/* If `loose`, nothing will read the lanes that are masked off. */
const Stmt *nest_store(const NestBuilder *builder, const Value *target, const Value *value,
                       bool loose);
/* Whether a CPU's tile has an accumulator for each step of this reduction loop. */
bool is_across_lanes(const NestBuilder *builder, const Level *level);
/* Whether `guard` could skip the step that would set the elements rather than add to them. */
bool may_skip_first_step(const NestBuilder *builder, const Guard *guard);
