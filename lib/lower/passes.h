/* The passes of lowering, with what each needs and what it leaves. lower.c has their order, and
 * `kiln show --after PASS` prints a program between any two. A pass that only makes a program
 * faster leaves it in the form that it found. */
#pragma once

#include "lower/lower.h"

/* Gives the buffer of each stage its shape and strides. An argument is dense and row-major; an
 * intermediate holds the region that one step of its host needs, in rows of whole vectors.
 *
 *     let T: f32[i < 64, j < 30], computed at each i     ->     T: f32[1, 32]
 *
 * Needs inferred bounds. Leaves no statements yet. Fails if a buffer could fit in no memory. */
Error shape_buffers(Program *program);

/* Writes each stage as loops, guards and stores, with accumulators for each reduction.
 *
 *                                      for i in 0..8:
 *                                          allocate S.tile: f32[]
 *     S[i] = sum over k: X[i, k]   ->      S.tile[] = 0
 *                                          for k in 0..64: S.tile[] = S.tile[] + X[i, k]
 *                                          S[i] = S.tile[]
 *
 * Needs shaped buffers. Leaves loops from 0 to a constant, guards for whatever they must skip, and
 * an index for each of a buffer's dimensions. A CPU's program is right from here on; for a GPU's,
 * see build_launches. */
Error build_loop_nests(Program *program);

/* Gives each load and store one index: its offset in elements.
 *
 *     X[i, k]     ->     X[64 * i + k]
 *
 * Needs every buffer's final strides. Leaves FORM_FLAT. */
Error flatten_storage(Program *program);

/* Replaces each tensorized loop by a dot product. The loop stays, to be unrolled, for a group that
 * a guard cuts short.
 *
 *     tensorized g in 0..4:                        if k + 3 < n: t = dot(t, A[k], B[k])
 *         if k + g < n:                      ->    else: unrolled g in 0..4: as before
 *             t = t + A[k + g] * B[k + g]
 *
 * Needs flat storage, which shows the strides. Leaves FORM_NO_DOT_LOOPS. Fails, naming the step, if
 * no intrinsic matches or an operand is not contiguous. A term with several addends takes a dot
 * product for each. */
Error tensorize_loops(Program *program);

/* Moves to `create` each index check that it can make: one that depends only on constants and loop
 * counters, as do all the loops, guards and selects round it.
 *
 *     for i, j:                                create: for i: if C[i] is outside X: verdict = 1
 *         Y[i, j] = X[checked(C[i]), j]   ->   run:    for i, j: Y[i, j] = X[C[i], j]
 *
 * Needs flat storage. Leaves the program's `verdict`, which `drive` must test before all else. */
Error check_constants_once(Program *program);

/* Writes out each step of the unrolled loops, and then simplifies by what loops and guards imply.
 *
 *     unrolled i in 0..3:              Y[0] = X[0]
 *         if i < 2: Y[i] = X[i]   ->   Y[1] = X[1]
 *
 * Needs loops that still run over their whole extents. Leaves FORM_UNROLLED. Fails if the code
 * would be too large to compile. */
Error unroll_loops(Program *program);

/* Takes out of each spatial loop the steps that lie beyond the run-time sizes of a call.
 *
 *     parallel io in 0..128:                parallel io in 0..min(128, (M + 3) / 4):
 *         if 4 * io < M: body        ->         if 4 * io < M: body
 *
 * Needs loops that still run over their whole extents. The guards stay. */
Error keep_live_steps(Program *program);

/* Cuts code with clamped, reflected or wrapped indices into an interior, whose vectors are plain
 * loads, and edges. An edge of a few steps gets code for each, in which the indices are constants.
 *
 *                                        if xo >= 1: vector l: Y[8 * xo + l] = X[8 * xo + l - 1]
 *     vector l: Y[8 * xo + l] =    ->    else: vector l: Y[8 * xo + l] = X[max(l - 1, 0)]
 *         X[max(8 * xo + l - 1, 0)]
 *
 * Needs FORM_UNROLLED. If that would make the program too large, one copy serves all edges. */
Error cut_borders(Program *program);

/* Tests the conditions of hot code once, outside it, and compiles a variant that knows them.
 *
 *     if i < n: Y[i] = X[i]                      if i + 1 < n: Y[i] = X[i]; Y[i + 1] = X[i + 1]
 *     if i + 1 < n: Y[i + 1] = X[i + 1]    ->    else: if i < n: Y[i] = X[i]
 *
 * Needs FORM_UNROLLED, which leaves conditions on outer loops alone. `create` gets no variants. */
Error specialise_tiles(Program *program);

/* Turns a guard on a loop's counter into the loop's range, so that the body tests nothing.
 *
 *     for i in 0..16:                     for i in 0..min(16, n - base):
 *         if base + i < n: body     ->        body
 *
 * A loop that takes one branch up to some step and another after it becomes two loops.
 * Needs FORM_UNROLLED, since unrolling ignores a range. A guard that is not linear in the counter
 * stays where it is. A loop whose extent comes from data depends on this pass to end in time. */
Error tighten_loops(Program *program);

/* Sums the excess of a dot product with a shifted factor apart, so that the vectors of a row share
 * it, and subtracts it after the innermost loop, or else after the unrolled steps.
 *
 *                                            e = 0
 *     for k:                                 for k: t = dot(t, A[k] + 8, B[k])
 *         t = dot(t, A[k] + 8, B[k])   ->           e = dot(e, 8, B[k])
 *             - dot(0, 8, B[k])              t = t - e
 *
 * Needs the final loops. */
Error subtract_dot_excess(Program *program);

/* Joins the vector loops that between them store every channel of the same pixels, so that the
 * emitter can shuffle their values and store them whole.
 *
 *     vector x: Y[2 * x] = a                  vector x, which interleaves:
 *     vector x: Y[2 * x + 1] = b       ->         Y[2 * x] = a; Y[2 * x + 1] = b
 *
 * Needs the final loops. Stores that read their own buffer or differ in their guards stay apart. */
Error join_channels(Program *program);

/* Cuts `drive` into phases, between which the workers wait for one another.
 *
 *     parallel i: T[i] = ...            phase T on 4: parallel i: T[i] = ...
 *     for i: Y[i] = T[i] ...     ->     phase Y on 1: for i: Y[i] = T[i] ...
 *
 * Needs the final loops. Leaves FORM_PHASED, the count of workers, and STORAGE_SHARED on each
 * buffer that outlives a phase. */
Error form_phases(Program *program);

/* Puts each small buffer that only constants index in registers, and gives the others offsets.
 * Buffers that are never needed at the same time share memory. No statement changes.
 *
 *     allocate C.tile: f32[6, 16]     ->     in registers
 *     allocate T: f32[64, 64]         ->     at byte 0 of each worker's scratch
 *
 * Needs flat storage, and phases, which decide what is shared. Leaves FORM_PLACED, the program's
 * counts of bytes, and in `kept` only the constants whose copies are read. */
Error place_buffers(Program *program);

/* What the passes share. */

/* In one buffer: more than any memory holds, yet overflow-safe. */
#define MOST_ELEMENTS (INT64_C(1) << 48)

/* `value` with loads in the coordinates of their buffers rather than of their tensors. */
const Value *address_loads(Program *program, const Nest *reader, const Value *value);

/* The buffer that holds an input as it was when the call began. */
Buffer *old_copy(Program *program, const Stage *input);
/* Fills each of those before `drive`. */
Error add_old_copies(Program *program);

/* A buffer of one dimension that belongs to no stage. */
Buffer *new_buffer(Ir *ir, const char *name, Type type, Storage storage, int64_t elements);

/* Sets strides and element count from a constant shape. */
Error set_dense_strides(Ir *ir, Buffer *buffer);

/* Applies `map` to both of the program's statements, and returns the program's `failure`. */
Error map_program(Program *program, StmtMap *map, void *context);
