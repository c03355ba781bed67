/* The passes of lowering. lower.c has their order. */
#pragma once

#include "lower/lower.h"

/* Gives each stage's buffer its shape and strides. */
Error shape_buffers(Program *program);
/* Writes each nest as loops, guards and stores, with an accumulator tile for each reduction. */
Error build_loop_nests(Program *program);
/* Gives each load one index: its offset in elements. */
Error flatten_storage(Program *program);
/* Replaces each tensorized loop by a dot product, keeping the loop for incomplete groups. */
Error tensorize_loops(Program *program);
Error unroll_loops(Program *program);
/* Takes out of each loop the steps that lie beyond the sizes of a call. */
Error keep_live_steps(Program *program);
/* Tests a tile's conditions once, outside it, and compiles a variant for each outcome. */
Error specialise_tiles(Program *program);
/* Turns guards on a loop's own counter into its range. */
Error tighten_loops(Program *program);
/* Cuts `drive` into phases, between which the workers wait for one another. */
Error form_phases(Program *program);
/* Chooses registers or an offset for each buffer. */
Error place_buffers(Program *program);

/* `value` with loads in the coordinates of their buffers rather than of their tensors. */
const Value *address_loads(Program *program, const Nest *reader, const Value *value);

/* What follows from `guard` whatever the variables deeper than `var` are; NULL if nothing new. */
const Value *project_guard(Ir *ir, const Guard *guard, const Var *var);

/* Sets strides and element count from a constant shape. */
Error set_dense_strides(Ir *ir, Buffer *buffer);

/* Applies `map` to both of the program's statements. */
void map_program(Program *program, StmtMap *map, void *context);
