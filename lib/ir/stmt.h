/* The loop IR. Statements never change once made, and NULL is the statement that does nothing. */
#pragma once

#include "ir/rewrite.h"

typedef enum {
    LOOP_SERIAL,
    LOOP_PARALLEL,
    LOOP_UNROLLED,
    LOOP_VECTOR, /* one vector: its variable is a lane, and only stores and ifs lie within */
    LOOP_DOT,    /* the group that one dot-product instruction sums */
    LOOP_BLOCK,  /* a GPU's blocks; this and the next are levels of a nest, never statements */
    LOOP_THREAD,
    LOOP_VIRTUAL, /* steps that one GPU thread interleaves */
} LoopKind;

typedef enum {
    STMT_BLOCK,
    STMT_LOOP,
    STMT_IF,
    STMT_STORE,
    STMT_ALLOCATE,
    STMT_PHASE,
    STMT_BARRIER,  /* the threads of a GPU's block wait for one another */
    STMT_TOGETHER, /* all of them run `body`, whatever conditions on threads lie round it */
} StmtKind;

/* What virtual threads make of a STMT_TOGETHER. */
typedef enum {
    TOGETHER_ONCE,        /* it serves them all */
    TOGETHER_INTERLEAVED, /* as any other statement */
    TOGETHER_IN_TURN,     /* each runs it whole */
} Together;

typedef struct Stmt {
    StmtKind kind;
    const struct Stmt *body, *otherwise;
    const struct Stmt *const *children; /* BLOCK */
    int child_count;

    /* LOOP: var runs from start to end - 1, never leaving its extent */
    LoopKind loop;
    bool reduces;
    bool counts_blocks; /* of a long sum */
    bool interleaves;   /* its one block stores all channels of each lane's pixel, in order */
    const Var *var;
    const Index *start, *end;

    const Value *condition; /* IF */

    const Value *target, *value; /* STORE: `target` is a load of the place */
    bool loose;                  /* nothing will read the lanes that are masked off */

    Buffer *buffer; /* ALLOCATE */

    /* PHASE: `body` is a parallel loop whose steps the workers share, or the work of one. */
    int workers;
    int launch; /* on a GPU, a phase is the launch at this position instead */

    Together together;

    const char *stage;           /* that a loop, store or phase belongs to */
    int64_t size;                /* of the code, in nodes, once unrolled; saturates */
    bool has_loop, has_parallel; /* vector loops do not count */
    bool has_together;           /* or a barrier */
} Stmt;

typedef LIST(const Stmt *) Stmts;

/* Completes `draft`, dropping or shortening it where parts of it are empty or constant. */
const Stmt *stmt_make(Ir *ir, Stmt draft);

const Stmt *stmt_block(Ir *ir, const Stmt *const *children, int count);
const Stmt *stmt_pair(Ir *ir, const Stmt *first, const Stmt *second);
const Stmt *stmt_if(Ir *ir, const Value *condition, const Stmt *body, const Stmt *otherwise);
/* `body` within an IF for each of `guards`, the first outermost. */
const Stmt *stmt_under_guards(Ir *ir, const Values *guards, const Stmt *body);
const Stmt *stmt_allocate(Ir *ir, Buffer *buffer, const Stmt *body);
const Stmt *stmt_store(Ir *ir, const char *stage, const Value *target, const Value *value);
/* Over all the values of `var`. With only one, that is `body` itself. */
const Stmt *stmt_loop(Ir *ir, LoopKind kind, const Var *var, const Stmt *body);
const Stmt *stmt_barrier(Ir *ir);
const Stmt *stmt_together(Ir *ir, Together together, const Stmt *body);
const Stmt *stmt_substitute(Ir *ir, const Stmt *stmt, const Var *var, const Index *index);

/* Rewrites every expression. */
const Stmt *rewrite_stmt(const Rewrite *rewrite, const Stmt *stmt);
const Stmt *stmt_simplify(Ir *ir, const Facts *facts, const Stmt *stmt);

/* What is known within a loop. */
const Facts *facts_in_loop(Ir *ir, const Facts *facts, const Stmt *loop);

/* The shape of most passes: `stmt` with `map` applied to each statement directly within it. */
typedef const Stmt *StmtMap(Ir *ir, const Stmt *stmt, const Facts *facts, void *context);
const Stmt *map_children(Ir *ir, const Stmt *stmt, const Facts *facts, StmtMap *map, void *context);

/* `block` with `map` applied to each child in which threads wait for one another, and to each run
 * of neighbours between those as a whole. */
const Stmt *map_runs(Ir *ir, const Stmt *block, StmtMap *map, void *context);

/* Calls `visit` on `stmt` and on every statement within, outer ones first. */
typedef void StmtVisitor(const Stmt *stmt, void *context);
void visit_stmt(const Stmt *stmt, StmtVisitor *visit, void *context);

/* The stage of its last store. */
const char *stmt_last_stage(const Stmt *stmt);

typedef LIST(Buffer *) Buffers;

/* Allocates each of `buffers` round `body`, the last outermost. */
const Stmt *stmt_allocate_all(Ir *ir, const Buffers *buffers, const Stmt *body);

/* Those that `stmt` reads or writes, each once. */
Buffers stmt_buffers(Arena *arena, const Stmt *stmt);

/* Calls `visit` on every value within `stmt`, the targets of stores included. */
void visit_stmt_values(const Stmt *stmt, ValueVisitor *visit, void *context);
