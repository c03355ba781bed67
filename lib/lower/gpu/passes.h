/* The passes that only a GPU's programs go through. lower.c has their order. */
#pragma once

#include "lower/nest.h"

/* The widest load or store, in bytes. */
enum { WIDEST_MOVE = 16 };

/* How build_loop_nests starts on a GPU. It writes each stage at root as a phase: what one thread of
 * its launch runs. A loop that is bound to blocks or threads leaves only its counter.
 *
 *     Y[i] = X[i], with i split and bound    ->    launch Y on 4 blocks of 64 threads:
 *                                                      Y[64 * blockIdx.x + threadIdx.x] = ...
 *
 * Needs shaped buffers. Leaves the list of launches, and barriers round each stage in shared
 * memory. A barrier may still lie under a guard that some threads fail. */
Error build_launches(Program *program);

/* Moves each condition that differs between threads inside the barriers that it encloses, since
 * every thread of a block must reach each barrier, and take its part in each shared stage.
 *
 *     if threadIdx.x < 5:               fetch
 *         fetch; barrier; use     ->    barrier
 *                                       if threadIdx.x < 5: use
 *
 * Needs guards without an `else`. Leaves FORM_CONVERGENT. Fails if a barrier lies in a loop whose
 * extent comes from data and may differ between threads. */
Error lift_barriers(Program *program);

/* Sinks each loop of virtual threads to the stores, with a copy of the local buffers for each step.
 *
 *     vthread v in 0..2:                 allocate t: f32[2, 4]
 *         allocate t: f32[4]       ->    for k:
 *         for k: t[k] = ...                  unrolled v in 0..2: t[v, k] = ...
 *
 * Needs lifted barriers, and storage that is not yet flat. Leaves FORM_NO_VIRTUAL_LOOPS. */
Error interleave_virtual_threads(Program *program);

/* Gives the buffers in shared memory their offsets. No statement changes.
 *
 *     allocate shared A: f32[65], B: f32[64]     ->     A at byte 0, B at byte 272
 *
 * Needs the buffers' final sizes. Leaves each launch's `shared_bytes` and `local_bytes`. */
Error place_on_chip(Program *program);

/* Marks for unrolling the loops that keep a small local buffer out of registers.
 *
 *     for i in 0..4: t[i] = 0     ->     unrolled i in 0..4: t[i] = 0
 *
 * Needs flat storage, and must come before unroll_loops. Loops stay if the code would grow much. */
Error unroll_for_registers(Program *program);

/* Makes vector loops scalar, but for wide moves between aligned memory and registers.
 *
 *                                                 vector l in 0..4: X.lanes[l] = X[i + l]
 *     vector l in 0..4: t[l] = 2 * X[i + l]  ->   t[0] = 2 * X.lanes[0]
 *                                                 ...
 *
 * Needs FORM_UNROLLED, which shows what is aligned. Leaves FORM_VECTORS_MOVE. */
Error form_vector_moves(Program *program);

/* Adds a launch to `create` for each constant that is kept as it is.
 *
 *     run: ... W[i] ...     ->     create: launch W: kiln's W[i] = the caller's W[i]
 *
 * Needs place_buffers, which finds the constants that are still read. */
Error add_constant_copies(Program *program);

/* Points each launch at the body of its phase, as the passes so far have left it. */
void set_launch_bodies(Program *program);

/* What threads add to the building of a nest. */

/* Gives a thread accumulators that span every spatial loop inside the first reduction loop, if they
 * are worth having, and guards that turn away the threads that the nest has no work for. */
void plan_for_thread(NestBuilder *builder);

/* How many elements one thread meets in the levels from `first` up to `end`. It saturates. */
int64_t thread_elements(const Nest *nest, int first, int end);
/* A place in a new buffer for each element that one thread meets from level `first` inwards. */
const Value *thread_tile(const NestBuilder *builder, int first, Type type);

/* Leaves in `sum` the reduction of its values in the threads that share it. */
const Stmt *reduce_across_threads(const NestBuilder *builder, Op op, const Value *sum);
/* `store` in only the first of those threads, unless each has an element of its own. */
const Stmt *in_first_thread(const NestBuilder *builder, const Stmt *store);

/* Turns `*stmt` into the loop at `level`: its guards, its `guests`, and their barriers. */
Error build_level_with_barriers(const NestBuilder *host, int level, const Stages *guests,
                                const Values *guards, const Stmt **stmt);

/* Gives a buffer, before storage is flat, a new first dimension. */
Error add_copies(Ir *ir, Buffer *buffer, int64_t copies);
/* `stmt` with `copy` put before the coordinates of each use of `buffer`. */
const Stmt *choose_copy(Ir *ir, const Stmt *stmt, const Buffer *buffer, const Index *copy);
