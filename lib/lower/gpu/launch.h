/* A program for a GPU is a list of launches: one for each stage at root, with those attached. */
#pragma once

#include "base/text.h"
#include "schedule/bounds.h"

enum { WARP_SIZE = 32, GRID_AXES = 3 };

typedef struct {
    const Stage *stage; /* at root; a constant that `create` copies is its own */
    bool in_create;
    int64_t grid[GRID_AXES], block[GRID_AXES]; /* x, y, z; each at least 1 */
    int64_t virtual_threads;                   /* the most that one thread stands for */
    int64_t resident_blocks; /* that a pragma asks room for, as far as the threads fit; else 0 */
    bool follows_data;       /* something that it reads decides an address or a guard */
    const Var *block_index[GRID_AXES], *thread_index[GRID_AXES];

    /* From LOWER_TO_OFFSETS on. */
    int64_t shared_bytes; /* of a block, with padding, double buffers and reductions' scratch */
    int64_t local_bytes;  /* of a thread's own buffers, whether or not they end in registers */

    const Stmt *body; /* what each thread runs */
} Launch;

typedef LIST(Launch) Launches;

/* Those of `create`, then those of `run`, each with what one thread does. */
void print_launches(Text *text, const Launches *launches);

/* Whether the buffer of a STMT_ALLOCATE in a fully lowered launch needs no memory. */
bool stays_in_registers(const Stmt *allocation);

/* In bytes, of one that is not the caller's. */
static inline int64_t buffer_size(const Buffer *buffer)
{
    return buffer->elements->constant * type_info[buffer->type].bytes;
}

static inline int64_t launch_threads(const Launch *launch)
{
    return launch->block[0] * launch->block[1] * launch->block[2];
}
