/* Checks that statements are well formed, so that a pass which breaks them is caught by name. */
#pragma once

#include "base/error.h"
#include "ir/stmt.h"

/* What a pass may promise of the statements that it leaves. Each is one bit. */
typedef enum {
    FORM_FLAT = 1,             /* a load has one index, and not one for each dimension */
    FORM_NO_DOT_LOOPS = 2,     /* no LOOP_DOT */
    FORM_NO_VIRTUAL_LOOPS = 4, /* no LOOP_VIRTUAL */
    FORM_UNROLLED = 8,         /* no LOOP_UNROLLED */
    FORM_CONVERGENT = 16,      /* no barrier lies under a condition that differs between threads */
    FORM_VECTORS_MOVE = 32,    /* a vector loop is one load and its store */
    FORM_PHASED = 64,          /* every store lies in exactly one phase */
    FORM_PLACED = 128,         /* a buffer in registers is indexed by a constant and a lane alone */
    FORM_LANES_APART = 256,    /* no vector loop allocates a buffer, which its lanes would share */
} Form;

/* The variables that are bound, and the buffers that are allocated, round a statement. */
typedef struct {
    LIST(const Var *) variables;
    Buffers buffers;
} Environment;

/* Fails with the first fault in `stmt`: a variable that is not bound, types that disagree, a buffer
 * that is not allocated or has the wrong number of indices, or a break of one of `forms`.
 * It makes no index or value, so running it cannot change what later passes do. */
Error verify_stmt(Arena *arena, const Stmt *stmt, const Environment *outside, uint32_t forms);
