/* The passes that only a GPU's programs go through. lower.c has their order. */
#pragma once

#include "lower/passes.h"

/* The widest load or store. */
enum { WIDEST_MOVE = 16 };

/* Writes each stage at root as a phase: what one thread of its launch runs. */
Error build_launches(Program *program);
/* Moves each condition that differs between threads inside the barriers that it encloses. */
Error lift_barriers(Program *program);
/* Sinks each loop of virtual threads to the stores, with a copy of local buffers for each step. */
Error interleave_virtual_threads(Program *program);
/* Gives shared buffers their offsets, and each launch its demands. */
Error place_on_chip(Program *program);
/* Marks for unrolling the loops that keep a small local buffer out of registers. */
Error unroll_for_registers(Program *program);
/* Leaves vector loops that only move aligned memory to or from registers; the rest is scalar. */
Error form_vector_moves(Program *program);
/* Gives straight code a variant for the inside of aligned tensors, which tests nothing. */
Error add_usual_variants(Program *program);
/* Adds a launch to `create` for each constant that is kept as it is. */
Error add_constant_copies(Program *program);
void set_launch_bodies(Program *program);

/* What the statements of one launch are built with. */
typedef struct {
    Program *program;
    Ir *ir;
    const Launch *launch;
    bool may_overrun; /* nothing that is read decides an address, so junk is harmless */
} LaunchScope;

/* A stage's loops, with the stages attached to them. */
Error build_gpu_nest(const LaunchScope *kernel, const Nest *nest, const Stmt **stmt);

/* An elementwise stage in two halves, which pass its elements in `*held`: all the loads, then all
 * the stores. Where that would take too many registers, `load` does both and the others are NULL.
 */
typedef struct {
    const Stmt *load, *store;
    Buffer *held;
} Fetch;
Error build_fetch(const LaunchScope *kernel, const Nest *nest, Fetch *fetch);

/* Turns `*stmt` into the loop at `level`: its guards, the stages attached there, their barriers. */
Error build_level(const LaunchScope *kernel, const Nest *nest, int level, const Values *guards,
                  const Stmt **stmt);
/* The same without attached stages. */
const Stmt *plain_level(Ir *ir, const Nest *nest, int level, const Values *guards,
                        const Stmt *body);
const Stmt *under_guards(Ir *ir, const Values *guards, const Stmt *body);

/* Leaves in `sum` the reduction of its values in the threads that differ only along `axes`, a bit
 * for each of x, y and z. */
const Stmt *reduce_across_threads(const LaunchScope *kernel, Op op, uint32_t axes,
                                  const Value *sum);

/* A buffer of one dimension that belongs to no stage. */
Buffer *new_buffer(Ir *ir, const char *name, Type type, Storage storage, int64_t elements);

/* Gives a buffer, before storage is flat, a new first dimension. */
Error add_copies(Ir *ir, Buffer *buffer, int64_t copies);
/* `stmt` with `copy` put before the coordinates of each use of `buffer`. */
const Stmt *choose_copy(Ir *ir, const Stmt *stmt, const Buffer *buffer, const Index *copy);
